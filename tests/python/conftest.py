import pytest

import hansa
from mock_hub import serving_hub


def pytest_runtest_setup(item):
    """scripts/check-gpu first makes sure that these will run."""
    if item.get_closest_marker("gpu") and not hansa.has_cuda():
        pytest.skip("needs a GPU, and Hansa built with HANSA_CUDA")


@pytest.fixture(autouse=True)
def default_threads():
    yield
    hansa.set_num_threads(0)


@pytest.fixture
def hub(here, monkeypatch):
    """The only Hub that the test can reach, with an empty cache."""
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(here / "default-cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("DISABLE_SAFETENSORS_CONVERSION", "1")
    with serving_hub() as server:
        yield server
