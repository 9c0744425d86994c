"""Loading GGUF files, against the gguf package's reader."""

import numpy as np
import pytest

import hansa
from helpers import weights
from model_files import both_forms

gguf = pytest.importorskip("gguf")


@pytest.mark.parametrize("order", ["LITTLE", "BIG"])
def test_blocks_are_rows_of_bytes(here, order):
    kind = gguf.GGMLQuantizationType.Q4_0
    writer = gguf.GGUFWriter("model.gguf", "llama", endianess=gguf.GGUFEndian[order])
    writer.add_tensor("blocks", gguf.quantize(weights((3, 50, 64), np.float32), kind), raw_dtype=kind)
    writer.add_tensor("plain", weights((7, 50, 9), np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    for form in both_forms("model.gguf"):
        with hansa.safe_open(form) as file:
            assert file.get_slice("blocks").get_dtype() == "Q4_0"
            for tensor in gguf.GGUFReader("model.gguf").tensors:
                lazy = file.get_slice(tensor.name)
                assert lazy.get_shape() == list(tensor.data.shape)
                assert np.array_equal(file.get_tensors()[tensor.name], tensor.data)
                assert np.array_equal(lazy[1, 5:40:3], tensor.data[1, 5:40:3])
