import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import hansa
from helpers import info, run, weights

NUMPY_TYPES = [np.dtype(code).name for code in "?bBhHiIqQefdFD"]
ML_TYPES = (
    "bfloat16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu float8_e4m3 "
    "float8_e3m4 float8_e4m3b11fnuz float6_e2m3fn float6_e3m2fn float4_e2m1fn int4 uint4 int2 uint2"
)


def assert_same(result, original):
    assert (type(result), result.dtype, result.shape) == (np.ndarray, original.dtype, original.shape)
    assert result.tobytes() == original.tobytes()


@pytest.mark.parametrize("name", NUMPY_TYPES + ML_TYPES.split())
def test_every_type_keeps_every_bit(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    raw = weights(300_000).view(np.uint8)
    raw[::37] = np.random.default_rng(1).integers(0, 256, raw[::37].size)
    array = raw.view(dtype).reshape(25, -1)
    assert_same(hansa.decompress(hansa.compress(array)), array)


def test_nan_payloads_survive():
    array = weights(1 << 20, np.float32)
    array.view(np.uint32)[::100] = 0x7F800001 + np.arange(array[::100].size) * 797
    archive = hansa.compress(array)
    assert len(archive) < 0.84 * array.nbytes
    assert_same(hansa.decompress(archive), array)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,) * 32, (20_000_003,)])
def test_edge_shapes(shape):
    array = np.asarray(weights(shape))
    assert_same(hansa.decompress(bytes(hansa.compress(array))), array)


VIEWS = {
    "transposed": lambda array: array.transpose(2, 0, 1),
    "reversed and stepped": lambda array: array[::-1, 1::2, ::-3],
    "part rows": lambda array: array[:, :, 5:-5],
    "broadcast": lambda array: np.broadcast_to(array[:, :1], array.shape),
    "unaligned": lambda array: np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1),
}


@pytest.mark.parametrize("kind", VIEWS)
def test_strides_do_not_change_the_archive(kind):
    view = VIEWS[kind](weights((30, 70, 501)))
    assert hansa.compress(view) == hansa.compress(np.ascontiguousarray(view))


def test_out_takes_any_strides_and_is_returned():
    array = weights((400, 700), np.float32)
    backing = np.zeros((700, 801), np.float32)
    out = backing.T[:0:-2]
    assert hansa.decompress(hansa.compress(array), out=out) is out
    assert_same(out, array)
    assert not backing[:, 1::2].any()


@pytest.mark.parametrize(
    ("out", "words"),
    [
        (np.zeros((2, 3), np.int32), r"holds float32\[2, 3\], but the output is int32\[2, 3\]"),
        (np.zeros(6, np.float32), r"the output is float32\[6\]"),
        (np.frombuffer(bytes(24), np.float32).reshape(2, 3), "read-only"),
    ],
)
def test_an_unfit_out_is_refused_untouched(out, words):
    with pytest.raises(hansa.ArgumentError, match=words):
        hansa.decompress(hansa.compress(np.ones((2, 3), np.float32)), out=out)
    assert not out.any()


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("wrap", [OnlyDLPack, OldDLPack])
def test_dlpack(wrap):
    array = weights((50, 60), np.float16)[::-1, ::2]
    references = sys.getrefcount(array)
    out = np.zeros(array.shape, array.dtype)
    hansa.decompress(hansa.compress(wrap(array)), out=wrap(out))
    assert_same(out, array)
    assert sys.getrefcount(array) == references


@pytest.mark.parametrize(
    ("name", "nbytes"), [("hifloat8", 15), ("float4_e2m1fn", 8), ("e3m2", 12), ("uint1", 2)]
)
def test_packed_and_foreign_types_come_back_as_tensors(name, nbytes):
    data = bytes(range(200, 220))
    result = hansa.decompress(hansa.compress(hansa.Tensor(data, name, (3, 5))))
    assert isinstance(result, hansa.Tensor)
    assert (result.dtype, result.shape, result.tobytes()) == (hansa.dtype(name), (3, 5), data[:nbytes])


def test_only_numpy_is_needed():
    script = """
import sys
sys.modules["ml_dtypes"] = None
import hansa
result = hansa.decompress(hansa.compress(hansa.Tensor(b"abcd", "bf16", 2)))
assert isinstance(result, hansa.Tensor) and result.tobytes() == b"abcd" and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("value", "error", "words"),
    [
        (b"bytes", hansa.ArgumentError, "hansa.Tensor"),
        (np.array(["text"]), hansa.UnsupportedError, "no type for"),
        (np.array([None]), hansa.UnsupportedError, "no type for"),
        (np.zeros(3, ">f4"), hansa.UnsupportedError, "big-endian"),
        (np.ma.masked_array([1.0]), hansa.UnsupportedError, "mask"),
        (np.broadcast_to(np.int8(1), (1 << 60,)), hansa.OutOfMemoryError, "out of memory"),
    ],
    ids=range(6),
)
def test_what_cannot_be_compressed_says_why(value, error, words):
    with pytest.raises(error, match=words):
        hansa.compress(value)


def test_what_cannot_be_decompressed_says_why(model):
    archive = hansa.compress(weights(10_000))
    damaged = archive.copy()
    damaged[5000] ^= 1
    of_a_file = run("compress", model, "-o", "-").stdout
    for data, words in (
        (damaged, "damaged"),
        (archive[:-1], "cut short"),
        (b"", "empty"),
        (of_a_file, "holds a file"),
    ):
        with pytest.raises(hansa.DataError, match=words):
            hansa.decompress(data)
    with pytest.raises(hansa.ArgumentError, match="framework"):
        hansa.decompress(archive, framework="jax")
    with pytest.raises(hansa.ArgumentError, match="bytes-like"):
        hansa.decompress("text")


def test_the_command_reads_a_tensor_archive(here):
    array = weights((30, 40))
    (here / "tensor.hansa").write_bytes(hansa.compress(array))
    (tensor,) = info("tensor.hansa")["tensors"]
    assert (tensor["dtype"], tensor["shape"]) == ("bfloat16", [30, 40])
    assert run("decompress", "tensor.hansa", "-o", "-").stdout == array.tobytes()


def test_thread_counts_and_concurrent_callers_give_the_same_bytes():
    array = weights(3_000_000)
    hansa.set_num_threads(1)
    expected = hansa.compress(array)
    hansa.set_num_threads(5)
    assert hansa.get_num_threads() == 5
    with ThreadPoolExecutor(4) as callers:
        assert all(archive == expected for archive in callers.map(hansa.compress, [array] * 12))
    for count in -1, 1 << 40, 1.5:
        with pytest.raises(hansa.ArgumentError, match="thread count"):
            hansa.set_num_threads(count)


def test_a_call_releases_the_gil():
    """Python is told never to switch threads by itself, so the other thread can run only during a call."""
    array = weights(4_000_000)
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    interval = sys.getswitchinterval()
    hansa.compress(array)
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        assert any(hansa.compress(array) and ran.is_set() for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_use_threads():
    array = weights(3_000_000)
    hansa.set_num_threads(3)
    archive = hansa.compress(array)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(hansa.compress(array) != archive)
    )
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0
