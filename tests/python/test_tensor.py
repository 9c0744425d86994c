import importlib.metadata

import ml_dtypes
import numpy as np
import pytest

import hansa


@pytest.mark.parametrize("spelling", ["bfloat16", "BF16", "DT_BF16", "dt_bfloat16", 27, ml_dtypes.bfloat16])
def test_a_type_has_many_spellings(spelling):
    dtype = hansa.dtype(spelling)
    assert (dtype.name, dtype.code, dtype.bits, dtype.nbytes(3)) == ("bfloat16", 27, 16, 6)
    assert dtype == "bfloat16"
    assert dtype != hansa.dtype("fp16")


@pytest.mark.parametrize("spelling", ["float17", "float32\0", "\udc80", 5, 1 << 40, np.floating])
def test_what_is_no_type_is_refused(spelling):
    with pytest.raises(hansa.Error):
        hansa.dtype(spelling)


def test_a_tensor_shares_its_buffer():
    buffer = bytearray(10)
    tensor = hansa.Tensor(buffer, "int4", [3, 3])
    buffer[0] = 7
    tensor.data[1] = 9
    assert (tensor.nbytes, tensor.tobytes(), buffer[1]) == (5, bytes([7, 9, 0, 0, 0]), 9)
    assert hansa.Tensor(tensor, "uint8", np.array(2)).tobytes() == bytes([7, 9])
    with pytest.raises(BufferError):
        buffer.clear()


@pytest.mark.parametrize(
    ("buffer", "shape", "words"),
    [
        (bytes(7), (2,), "needs 8 bytes, but the buffer has 7"),
        (bytes(8), (-1,), "unknown dimension"),
        (bytes(8), (-2,), "unknown rank"),
        (bytes(8), (2.0,), "whole number"),
        (bytes(8), (1 << 40, 1 << 40), "overflows"),
        (np.zeros(8)[::2], (1,), "contiguous"),
        ([1, 2, 3, 4], (1,), "bytes-like"),
    ],
)
def test_an_impossible_tensor_is_refused(buffer, shape, words):
    with pytest.raises(hansa.ArgumentError, match=words):
        hansa.Tensor(buffer, "float32", shape)


def test_the_package_and_the_library_have_one_version():
    assert hansa.__version__ == importlib.metadata.version("hansa")
