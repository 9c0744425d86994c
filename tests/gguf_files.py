"""Quantised weights, and GGUF files as the gguf package writes them."""

import tempfile
from pathlib import Path

import gguf
import numpy as np

from reference_decoder import BLOCK_TYPES

BY_FIELDS = [name for name, *_ in BLOCK_TYPES if name != "nibbles"]
BY_COLUMNS = [
    "IQ1_S",
    "IQ1_M",
    "IQ2_XXS",
    "IQ2_XS",
    "IQ2_S",
    "IQ3_XXS",
    "IQ3_S",
    "TQ1_0",
    "TQ2_0",
    "NVFP4",
    "Q1_0",
]


def blocks_of(name, least_size):
    """A row for each block. Where the gguf package has no quantiser, they are bytes with few bits set."""
    kind = gguf.GGMLQuantizationType[name]
    length, size = gguf.GGML_QUANT_SIZES[kind]
    count = -(-least_size // size)
    random = np.random.default_rng(kind)
    if name in ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "MXFP4"):
        return gguf.quantize(0.02 * random.standard_t(3, (count, length)).astype(np.float32), kind)
    return np.packbits(random.random((count, 8 * size)) < 0.22, axis=1)


def packed_codes(shape):
    """Eight 4-bit codes to each int32, as in GPTQ."""
    codes = np.clip(np.rint(np.random.default_rng(0).normal(8, 2.5, (*shape, 8))), 0, 15).astype(np.uint32)
    return (codes << np.arange(0, 32, 4, dtype=np.uint32)).sum(-1, dtype=np.uint32).view(np.int32)


def gguf_bytes(tensors, describe=lambda writer: None, **options):
    """Each tensor is an array, or the name of a type and its bytes. `describe` may add metadata."""
    with tempfile.TemporaryDirectory() as folder:
        writer = gguf.GGUFWriter(Path(folder, "model.gguf"), "llama", **options)
        describe(writer)
        for name, tensor in tensors.items():
            kind, values = tensor if isinstance(tensor, tuple) else (None, tensor)
            writer.add_tensor(name, values, raw_dtype=kind and gguf.GGMLQuantizationType[kind])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return Path(folder, "model.gguf").read_bytes()
