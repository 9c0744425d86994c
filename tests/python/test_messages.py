"""No message grows with what a caller or a file has given, and a long value does not push out the cause."""

import errno
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import hansa
from helpers import safetensors_bytes, weights

X = np.zeros((16, 16), np.float32)
LONG = 100_000

HUGE = {
    "text": "x" * LONG,
    "path": "x/" * LONG,
    "unprintable": "\1\udc80\ud800" * LONG,
    "bytes": b"x\0" * LONG,
    "bytes with no NUL": b"\xff" * LONG,
    "list": [["x" * 300] * 30] * 300,
    "tuple": (1,) * LONG,
    "mapping": {f"w{i}": "x" for i in range(5000)},
    "integer": 1 << LONG,
    "structured type": np.dtype([(f"field{i}", ">f4") for i in range(500)]),
}

# Each puts its argument where none of those values belongs.
CALLS = [
    hansa.load_file,
    hansa.open,
    hansa.info,
    hansa.verify,
    hansa.compress_path,
    hansa.decompress_path,
    hansa.decompress,
    hansa.dtype,
    hansa.set_num_threads,
    hansa.cann.tensor_format,
    lambda value: hansa.load_file("m", value),
    lambda value: hansa.load_file("m", "np", value),
    lambda value: hansa.load_file("m", backend=value),
    lambda value: hansa.load_file("m", base=value),
    lambda value: hansa.safe_open("m").get_tensor(value),
    lambda value: hansa.safe_open("m").get_slice("w")[value],
    lambda value: hansa.safe_open("m").get_slice("w")[value:, :, :],
    lambda value: hansa.open("m", value),
    lambda value: hansa.info("m", tensor=value),
    lambda value: hansa.compress_path("m", value),
    lambda value: hansa.compress_path("m", "out", base=value),
    lambda value: hansa.cast_path("m", "out", value),
    lambda value: hansa.cast_path("m", "out", "int8", scale=value),
    lambda value: hansa.from_pretrained(value, "."),
    lambda value: hansa.save_file({"w": X}, value),
    lambda value: hansa.save_file({"w": value}, "out"),
    lambda value: hansa.save_file({"w": X}, "out", {"key": [value]}),
    lambda value: hansa.cast(X, value),
    lambda value: hansa.quantize(X, value),
    lambda value: hansa.quantize(X, "int8", block=value),
    lambda value: hansa.quantize(X, "mxfp4", rule=value),
    lambda value: hansa.Tensor(X, "int8", value),
    lambda value: hansa.to_format(X, "ND", value),
]


@pytest.mark.parametrize("kind", HUGE)
def test_a_huge_argument(here, kind):
    hansa.save_file({"w": X}, "m")
    for number, call in enumerate(CALLS):
        with pytest.raises(hansa.Error) as raised:
            call(HUGE[kind])
        assert len(str(raised.value)) < 600, number


def test_a_file_given_in_place_of_its_name():
    content = safetensors_bytes({"w": ("U8", [1 << 24], bytes(1 << 24))})
    tracemalloc.start()
    try:
        with pytest.raises(hansa.ArgumentError, match=rf"<{len(content)} bytes>.*name, not its content$"):
            hansa.load_file(content)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_a_path_is_given_whole_unless_no_file_can_have_it():
    path = "missing/" * 500 + "m"
    with pytest.raises(hansa.MissingFileError) as raised:
        hansa.load_file(path)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), copy.errno, copy.filename) == (hansa.MissingFileError, errno.ENOENT, path)
    with pytest.raises(hansa.FileError, match=r"missing/m'$") as raised:
        hansa.load_file(path * 2)
    assert raised.value.errno == errno.ENAMETOOLONG


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (("F32", [3], b"four"), "but has 4 bytes"),
        (("T" * LONG, [4], b"four"), "unknown type"),
        (("F32", [1] * LONG, b"four"), "safetensors|axes|rank"),
    ],
    ids=["size", "type", "shape"],
)
def test_a_huge_header(here, entry, cause):
    Path("m").write_bytes(safetensors_bytes({"n" * LONG: entry}))
    with pytest.raises(hansa.Error, match=cause) as raised:
        hansa.load_file("m")
    assert len(str(raised.value)) < 600


def test_a_huge_name_in_the_librarys_messages(here):
    tensors = {"n" * LONG: weights(5000)}
    hansa.save_file(tensors, "delta", base={"n" * LONG: weights(5000)})
    with pytest.raises(hansa.WrongBaseError, match=r"nnn\.\.\.': .*base") as raised:
        hansa.load_file("delta", base={"n" * LONG: weights(5000, seed=1)})
    assert len(str(raised.value)) < 600


def test_another_librarys_message_is_cut():
    class Talkative:
        def __dlpack__(self, **options):
            raise BufferError("x" * LONG + " the cause")

    with pytest.raises(hansa.UnsupportedError, match=r"cannot be shared: xx.*\.\.\..* the cause$") as raised:
        hansa.compress(Talkative())
    assert len(str(raised.value)) < 4096


@pytest.mark.parametrize("call", [hansa.compress, hansa.decompress])
@pytest.mark.parametrize("path", ["model", Path("model")])
def test_a_path_in_place_of_data_names_the_call_for_paths(call, path):
    with pytest.raises(
        hansa.ArgumentError, match=rf"for a file or a folder, use hansa\.{call.__name__}_path$"
    ):
        call(path)
