"""hansa.open for writing, and file objects in place of paths."""

import gc
import gzip
import io
import os
import pickle
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hansa
import hansa.numpy
from helpers import snapshot, stepped, uneven_weights, weights

VALUES = weights((700, 500), np.float32)


def read(path, **options):
    with hansa.open(path, **options) as file:
        return file.read()


@pytest.mark.parametrize(
    ("save", "load"),
    [
        (np.save, np.load),
        (lambda file, x: np.savez(file, x=x, y=x[:3]), lambda file: np.load(file)["x"]),
        (lambda file, x: pickle.dump(x, file, 5), pickle.load),
        (lambda file, x: pickle.dump(x, file, 4), pickle.load),
    ],
)
def test_numpy_and_pickle(here, save, load):
    with hansa.open("out", "wb") as file:
        save(file, VALUES)
        assert not Path("out").exists()
    assert os.listdir() == ["out"]
    assert os.path.getsize("out") < 0.86 * VALUES.nbytes
    with hansa.open("out") as file:
        assert np.array_equal(load(file), VALUES)


@pytest.mark.parametrize("is_zip", [True, False])
def test_torch(here, is_zip):
    torch = pytest.importorskip("torch")
    state = {"w": torch.from_numpy(VALUES).bfloat16(), "step": 7}
    with hansa.open("out", "wb") as file:
        torch.save(state, file, _use_new_zipfile_serialization=is_zip)
    assert os.path.getsize("out") < 0.7 * state["w"].nbytes
    with hansa.open("out") as file:
        loaded = torch.load(file, weights_only=is_zip)
    assert loaded["step"] == 7
    assert torch.equal(loaded["w"], state["w"])


def test_torch_with_a_base_and_with_best(here):
    torch = pytest.importorskip("torch")
    first = uneven_weights((1500, 600), np.float32)
    states = [{"w": torch.from_numpy(each)} for each in (first, stepped(first, 0.01))]
    for name, state, options in [
        ("first", states[0], {}),
        ("best", states[0], {"best": True}),
        ("delta", states[1], {"base": "first"}),
        ("from memory", states[1], {"base": states[0]}),
    ]:
        with hansa.open(name, "wb", **options) as file:
            torch.save(state, file)
        assert torch.equal(torch.load(hansa.open(name, base=options.get("base")))["w"], state["w"])
    sizes = {name: os.path.getsize(name) for name in os.listdir()}
    assert len(sizes) == 4
    assert sizes["best"] < 0.99 * sizes["first"]
    assert max(sizes["delta"], sizes["from memory"]) < 0.05 * sizes["first"]
    with pytest.raises(hansa.ArgumentError, match="base"):
        hansa.open("first", "wb", base="first")

    with pytest.warns(UserWarning) as warned, hansa.open("itself", "wb", base=states[0]) as file:
        torch.save(states[0], file)
    assert "shares its memory" in str(warned[0].message)
    assert torch.equal(hansa.load_file("itself", "pt")["w"], states[0]["w"])


def test_any_bytes_in_any_pieces(here):
    pieces = [b"<html>", b"", bytearray(300_000), VALUES, memoryview(b"abc"), *[b"x" * 9999] * 60]
    with hansa.open("out", "wb") as file:
        assert [file.write(piece) for piece in pieces] == [memoryview(piece).nbytes for piece in pieces]
        assert file.tell() == len(b"".join(pieces))
        with pytest.raises(hansa.ArgumentError, match="bytes-like"):
            file.write("text")
    assert read("out") == b"".join(pieces)
    with pytest.raises(ValueError, match="closed"):
        file.write(b"more")
    file.close()
    hansa.open("empty", "wb").close()
    assert read("empty") == b""


@pytest.mark.parametrize("best", [False, True])
@pytest.mark.parametrize("name", ["new", "old"])
def test_an_unfinished_file_changes_nothing(here, name, best):
    hansa.save_file({"w": VALUES[:9]}, "old")
    before = snapshot(here)
    with pytest.raises(ZeroDivisionError), hansa.open(name, "wb", best=best) as file:
        file.write(VALUES)
        file.write(1 // 0)
    assert file.closed
    assert snapshot(here) == before
    file = hansa.open(name, "wb", best=best)
    file.write(VALUES)
    del file
    gc.collect()
    assert snapshot(here) == before


def test_a_file_that_is_open_at_the_exit_and_a_full_disk(here):
    program = """
import errno, hansa, os, resource, signal
kept = hansa.open("kept", "wb")
kept.write(os.urandom(3 << 20))
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
file = hansa.open("full", "wb")
for step in lambda: file.write(os.urandom(40 << 20)), file.close:
    try:
        step()
    except hansa.FileError as error:
        print(errno.errorcode[error.errno], error.filename)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.splitlines() == ["EFBIG full", "EIO full"]
    assert os.listdir() == []


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_leaves_the_file_to_its_parent(here):
    with hansa.open("out", "wb") as file:
        file.write(VALUES)
        if not (child := os.fork()):
            try:
                with pytest.raises(hansa.ArgumentError, match="process that opened"):
                    file.write(b"child")
                file.close()
                vars(file).clear()
                gc.collect()
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        assert not Path("out").exists()
    assert read("out") == VALUES.tobytes()


def test_memory_does_not_grow_with_the_file():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    hansa.set_num_threads(2)
    before = resident()
    with hansa.open("/dev/null", "wb") as file:
        for _ in range(200):
            file.write(VALUES)
        assert resident() - before < 40 << 20


class Trickle(io.RawIOBase):
    """It cannot seek, and moves only a little at a time."""

    def __init__(self, content=b""):
        self.inner = io.BytesIO(content)

    def readable(self):
        return True

    writable = readable

    def readinto(self, out):
        return self.inner.readinto(memoryview(out)[:5000])

    def write(self, data):
        return self.inner.write(data[:5000])


def test_file_objects_get_and_give_what_paths_do(here):
    hansa.save_file({"w": VALUES}, "out")
    content, original = Path("out").read_bytes(), read("out")
    memory, trickle = io.BytesIO(), Trickle()
    with open("copy", "wb") as copy, gzip.open("zipped", "wb", 1) as zipped:
        for file in memory, trickle, copy, zipped:
            hansa.save_file({"w": VALUES}, file)
        assert memory.getvalue() == trickle.inner.getvalue() == Path("copy").read_bytes() == content
    with open("copy", "rb") as copy, gzip.open("zipped") as zipped:
        for file in memory, Trickle(content), copy, zipped:
            assert np.array_equal(hansa.load_file(file)["w"], VALUES)
            assert not file.closed
        assert read(copy) == original
    inner = io.BytesIO()
    with hansa.open(inner, "wb") as file:
        file.write(original)
    assert read(inner) == original
    with open("plain.safetensors", "wb") as file:
        hansa.save_file({"w": VALUES}, file)
    assert Path("plain.safetensors").read_bytes() == original


def test_only_the_needed_part_of_a_file_object_is_read():
    class Counted(io.BytesIO):
        def read(self, size):
            sizes.append(size)
            return super().read(size)

    sizes = []
    content = hansa.numpy.save({str(i): VALUES + i for i in range(6)})
    assert np.array_equal(hansa.safe_open(Counted(content)).get_tensor("3"), VALUES + 3)
    assert len(sizes) == 3
    assert sum(sizes) < len(content) / 6 + 250_000


def test_file_objects_that_fail(here):
    class Full(Trickle):
        def write(self, data):
            raise OSError(28, "No space left")

    with pytest.raises(hansa.FileError, match="No space left") as raised:
        hansa.save_file({"w": VALUES}, Full())
    assert raised.value.errno == 28
    unfinished = io.BytesIO()
    with pytest.raises(KeyError), hansa.open(unfinished, "wb") as file:
        file.write(np.tile(VALUES, 4))
        raise KeyError
    with pytest.raises(hansa.DataError):
        hansa.open(unfinished)

    hansa.save_file({"w": VALUES}, "m.safetensors")
    with open("m.safetensors") as text, open("m.safetensors", "rb") as binary:
        with pytest.raises(hansa.ArgumentError, match="reading, in binary mode"):
            hansa.load_file(text)
        with pytest.raises(hansa.ArgumentError, match="writing, in binary mode"):
            hansa.save_file({}, binary)
        opened = hansa.safe_open(binary)
        os.truncate("m.safetensors", 500_000)
        with pytest.raises(hansa.FileError, match="changed"):
            opened.get_tensor("w")
    with pytest.raises(hansa.FileError, match="closed file"):
        opened.get_tensor("w")
