import pytest

import hansa


def pytest_runtest_setup(item):
    """scripts/check-gpu first makes sure that these will run."""
    if item.get_closest_marker("gpu") and not hansa.has_cuda():
        pytest.skip("needs a GPU, and Hansa built with HANSA_CUDA")


@pytest.fixture(autouse=True)
def default_threads():
    yield
    hansa.set_num_threads(0)
