from pathlib import Path

import pytest

from helpers import safetensors_bytes, two_tensors


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty folder, which is also the working one."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def model(here):
    path = Path("model.safetensors")
    path.write_bytes(safetensors_bytes(two_tensors()))
    return path
