"""Hansa moves tensors between types, layouts and storage."""

from hansa import _native, cann, sync
from hansa._cast import cast
from hansa._compress import compress, decompress
from hansa._copy import copy, view_copy
from hansa._cuda import has_cuda
from hansa._dtype import DType, dtype, promote
from hansa._errors import (
    ArgumentError,
    DataError,
    DeviceError,
    Error,
    ExistingFileError,
    FileError,
    IndexingError,
    MismatchError,
    MissingFileError,
    OutOfMemoryError,
    OutOfOrderError,
    UnsupportedError,
    WrongBaseError,
)
from hansa._formats import format_shape, to_format
from hansa._hans import HansSizes, hans_bound, hans_decode, hans_encode, hans_sizes
from hansa._load import TensorSlice, load_file, safe_open
from hansa._mount import mount
from hansa._open import open as open
from hansa._packed import Packed, linear, pack
from hansa._paths import cast_path, compress_path, decompress_path, info, series, verify
from hansa._pretrained import from_pretrained
from hansa._quantize import Quantized, dequantize, quantize
from hansa._runtime import get_num_threads, isa, set_num_threads
from hansa._save import save_file
from hansa._select import (
    select,
    select_fits_device,
    select_max_tmp_size,
    select_min_tmp_size,
    select_tmp_size,
)
from hansa._tensor import Tensor

__version__: str = _native.version()

# The names that torch_npu has.
npu_hans_encode = hans_encode
npu_hans_decode = hans_decode

# `open` is left out, so that `from hansa import *` does not hide the built-in.
__all__ = [
    "ArgumentError",
    "DType",
    "DataError",
    "DeviceError",
    "Error",
    "ExistingFileError",
    "FileError",
    "HansSizes",
    "IndexingError",
    "MismatchError",
    "MissingFileError",
    "OutOfMemoryError",
    "OutOfOrderError",
    "Packed",
    "Quantized",
    "Tensor",
    "TensorSlice",
    "UnsupportedError",
    "WrongBaseError",
    "cann",
    "cast",
    "cast_path",
    "compress",
    "compress_path",
    "copy",
    "decompress",
    "decompress_path",
    "dequantize",
    "dtype",
    "format_shape",
    "from_pretrained",
    "get_num_threads",
    "hans_bound",
    "hans_decode",
    "hans_encode",
    "hans_sizes",
    "has_cuda",
    "info",
    "isa",
    "linear",
    "load_file",
    "mount",
    "npu_hans_decode",
    "npu_hans_encode",
    "pack",
    "promote",
    "quantize",
    "safe_open",
    "save_file",
    "select",
    "select_fits_device",
    "select_max_tmp_size",
    "select_min_tmp_size",
    "select_tmp_size",
    "series",
    "set_num_threads",
    "sync",
    "to_format",
    "verify",
    "view_copy",
]
