"""A model as it is downloaded, through each of the three interfaces."""

import hashlib
import subprocess
from pathlib import Path

import pytest

import hansa
from helpers import BUILD, run


def digests(folder):
    return {each.name: hashlib.sha256(each.read_bytes()).digest() for each in Path(folder).iterdir()}


def test_c_python_and_the_command_give_the_same_folders(here):
    hub = pytest.importorskip("huggingface_hub")
    original = hub.snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.txt", "model.safetensors"]
    )
    subprocess.run([BUILD / "round_trip", original, "c", "c-back"], check=True)
    hansa.compress_path(original, "python")
    hansa.verify("python")
    hansa.decompress_path("python", "python-back")
    run("compress", original, "-o", "command")
    run("verify", "command")
    run("decompress", "command", "-o", "command-back")
    assert digests("c") == digests("python") == digests("command")
    assert digests("c-back") == digests("python-back") == digests("command-back") == digests(original)
    # lmzip 1.3.0 stores 66.142%.
    assert (
        Path("c/model.safetensors.hansa").stat().st_size
        < 0.6614 * Path(original, "model.safetensors").stat().st_size
    )
