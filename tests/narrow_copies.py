"""Narrow copies of wide tensors, as the programs that make them do it."""

import ctypes
import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest

PREDICTED = [
    "Q4_0",
    "Q4_1",
    "Q5_0",
    "Q5_1",
    "Q8_0",
    "Q2_K",
    "Q3_K",
    "Q4_K",
    "Q5_K",
    "Q6_K",
    "IQ4_NL",
    "IQ4_XS",
]


def by_llama_cpp(values, name, weighted=False):
    """A tensor for gguf_bytes(), from the library of llama-quantize. `weighted` adds an importance matrix."""
    program = shutil.which("llama-quantize") or pytest.skip("llama.cpp is not on the PATH")
    quantize = ctypes.CDLL(Path(program).resolve().parents[1] / "lib/libggml-base.so").ggml_quantize_chunk
    quantize.argtypes = ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3, ctypes.c_void_p
    kind, singles = gguf.GGMLQuantizationType[name], np.ascontiguousarray(values, np.float32)
    blocks = np.zeros(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
    importance = np.random.default_rng(0).lognormal(0, 1, values.shape[1]).astype(np.float32)
    quantize(
        kind, singles.ctypes.data, blocks.ctypes.data, 0, *values.shape, importance.ctypes.data * weighted
    )
    return name, blocks


def by_gguf(values, name):
    """The same from the gguf package, which has only the plain quantisers."""
    return name, gguf.quantize(values.astype(np.float32), gguf.GGMLQuantizationType[name])


def interleaved(values, head_rows):
    """As llama.cpp's converter stores the weights of queries and keys."""
    return values.reshape(-1, 2, head_rows // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)


def separated(values, head_rows):
    return values.reshape(-1, head_rows // 2, 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
