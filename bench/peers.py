"""Each compressor behind one interface. All run on one thread, and allocate their results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import openzl.ext as openzl
import zipnn
import zstandard
from numpy.typing import NDArray

import hansa


@dataclass(frozen=True)
class Codec:
    name: str
    # Makes a fresh copy of the input, outside the timing. ZipNN changes what it is given.
    prepare: Callable[[NDArray[Any]], Any]
    compress: Callable[[Any], Any]
    decompress: Callable[[Any], Any]


def as_bytes(result: Any) -> NDArray[np.uint8]:
    return (
        result.reshape(-1).view(np.uint8)
        if isinstance(result, np.ndarray)
        else np.frombuffer(result, np.uint8)
    )


def _byte_copy(array: NDArray[Any]) -> NDArray[np.uint8]:
    return as_bytes(array).copy()


def hansa_codec(best: bool = False) -> Codec:
    hansa.set_num_threads(1)
    return Codec("Hansa", np.copy, partial(hansa.compress, best=best), hansa.decompress)


def zipnn_codec(dtype: np.dtype[Any]) -> Codec:
    codec = zipnn.ZipNN(input_format="byte", bytearray_dtype=dtype.name, threads=1)
    return Codec("ZipNN", lambda array: bytearray(as_bytes(array).data), codec.compress, codec.decompress)


def zstd_codec() -> Codec:
    compressor = zstandard.ZstdCompressor(level=3, write_checksum=True)
    return Codec("zstd -3", _byte_copy, compressor.compress, zstandard.ZstdDecompressor().decompress)


def openzl_codec(dtype: np.dtype[Any]) -> Codec:
    """OpenZL's node for the type, with exponents to its FSE coder and the rest stored."""
    compressor = openzl.Compressor()
    node = openzl.nodes.BFloat16Deconstruct() if dtype.itemsize == 2 else openzl.nodes.Float32Deconstruct()
    compressor.select_starting_graph(node(compressor, openzl.graphs.Store(), openzl.graphs.Fse()))

    def compress(values: NDArray[Any]) -> Any:
        context = openzl.CCtx()
        context.ref_compressor(compressor)
        context.set_parameter(openzl.CParam.FormatVersion, openzl.MAX_FORMAT_VERSION)
        return context.compress([openzl.Input(openzl.Type.Numeric, values)])

    def decompress(data: bytes) -> Any:
        return openzl.DCtx().decompress(data)[0].content.as_nparray()

    return Codec("OpenZL", lambda array: _byte_copy(array).view(f"u{dtype.itemsize}"), compress, decompress)
