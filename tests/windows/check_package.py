"""The Python package, in a Python for Windows. scripts/check-windows runs this under Wine."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hansa
import hansa.numpy
from helpers import safetensors_bytes, snapshot, two_tensors, weights, write_sharded_model

pytestmark = pytest.mark.usefixtures("here")


def test_this_is_windows():
    assert sys.platform == "win32"


def test_arrays_go_there_and_back():
    values = weights((1024, 1024), np.float32)
    archive = hansa.compress(values)
    assert len(archive) < values.nbytes * 0.9
    assert np.array_equal(hansa.decompress(archive), values)
    assert np.array_equal(hansa.cast(values, "float16"), values.astype(np.float16))


def test_tensors_are_saved_over_a_file_that_is_open():
    path = Path("模型", "é.safetensors.hansa")
    path.parent.mkdir()
    old, new = weights(100_000, np.float32), weights(100_000, np.float32, seed=1)
    hansa.numpy.save_file({"w": old}, path)
    with hansa.safe_open(path, "np") as opened:
        hansa.numpy.save_file({"w": new}, path)
        assert np.array_equal(opened.get_tensor("w"), old)
    assert np.array_equal(hansa.numpy.load_file(path)["w"], new)
    assert os.listdir(path.parent) == [path.name]


def test_a_folder_goes_there_and_back():
    write_sharded_model("m")
    before = snapshot(Path("m"))
    hansa.compress_path(Path("m").resolve(), remove=True)
    hansa.verify("m.hansa")
    with hansa.open("m.hansa\\model-00001-of-00002.safetensors.hansa") as shard:
        assert shard.read() == before["model-00001-of-00002.safetensors"]
    hansa.decompress_path(".\\m.hansa", remove=True)
    assert snapshot(Path("m")) == before


def test_file_objects_are_read_and_written(model):
    original = model.read_bytes()
    Path("base").write_bytes(safetensors_bytes(two_tensors(seed=1)))
    for base in None, "base":
        with hansa.open("out.hansa", "wb", base=base) as file:
            file.write(original)
        with open("out.hansa", "rb") as stored, hansa.open(stored, base=base) as file:
            file.seek(-1000, io.SEEK_END)
            assert file.read() == original[-1000:]


def test_errors_have_their_usual_classes():
    with pytest.raises(FileNotFoundError):
        hansa.numpy.load_file("missing.hansa")
    with pytest.raises(OSError, match="Windows does not allow"):
        hansa.numpy.save_file({"w": np.zeros(1)}, "aux.hansa")
    with pytest.raises(OSError, match="only on Linux"), hansa.mount("m"):
        pass


def test_the_package_has_its_command():
    from hansa._runtime import COMMAND

    done = subprocess.run([COMMAND, "--version"], stdin=subprocess.DEVNULL, capture_output=True, check=True)
    assert hansa.__version__.encode() in done.stdout
