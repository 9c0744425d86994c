"""Deltas find their tensors by name, wherever those lie and whatever the two formats are."""

import numpy as np
import onnx
import pytest
import safetensors.numpy

import hansa
from helpers import ROOT, stepped, weights
from model_files import compressed, names_in, size_of

pytestmark = pytest.mark.usefixtures("here")


def save_torch(arrays, path, note, **options):
    torch = pytest.importorskip("torch")
    torch.save(
        {name: torch.from_numpy(each) for name, each in arrays.items()} | {"note": note}, path, **options
    )


def save_npz(arrays, path, note):
    with open(path, "wb") as file:
        np.savez(file, **({note: np.zeros(0)} if note else {}), **arrays)


def save_onnx(arrays, path, note):
    tensors = [onnx.numpy_helper.from_array(each, name) for name, each in arrays.items()]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "", [], [], tensors), doc_string=note), path)


SAVERS = {
    "safetensors": lambda arrays, path, note: safetensors.numpy.save_file(arrays, path, {"note": note}),
    "torch": save_torch,
    "stream": lambda *arguments: save_torch(*arguments, _use_new_zipfile_serialization=False),
    "npz": save_npz,
    "onnx": save_onnx,
}


@pytest.mark.parametrize("base_format", SAVERS)
@pytest.mark.parametrize("own_format", SAVERS)
def test_two_percent_changed_and_all_offsets_moved(own_format, base_format):
    old = {f"layer.{i}.weight": weights((200, 300), np.float32, i) for i in range(3)}
    new = {name: stepped(old[name], 0.02) for name in reversed(old)}
    SAVERS[base_format](old, "base", "")
    SAVERS[own_format](new, "next", "moved" * 21)
    for base in "base", compressed("base"):
        delta = compressed("next", base=base)
        assert size_of(delta) < 0.02 * size_of("next")
        assert names_in(delta) == names_in("next")
        loaded = hansa.load_file(delta, base=base)
        assert all(np.array_equal(loaded[name], new[name]) for name in new)


def test_one_array_whose_header_has_grown():
    old = weights((200, 300), np.float32)
    np.save("base.npy", old)
    with open("next.npy", "wb") as file:
        header = str(np.lib.format.header_data_from_array_1_0(old)).ljust(245).encode() + b"\n"
        file.write(
            b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + stepped(old, 0.02).tobytes()
        )
    delta = compressed("next.npy", base="base.npy")
    assert size_of(delta) < 0.02 * old.nbytes
    assert np.array_equal(hansa.load_file(delta, base="base.npy")[""], np.load("next.npy"))


@pytest.mark.parametrize("name", ["model.pt", "model.npy", "model.npz", "model.onnx"])
def test_a_delta_of_a_whole_file_loads_with_its_base(name):
    golden = ROOT / "tests/golden/checkpoint-deltas"
    delta, base = golden / f"files/{name}.hansa", golden / "base" / name
    assert hansa.info(delta)["format"] == "bytes"
    with pytest.raises(hansa.DataError, match="needs the base"):
        hansa.load_file(delta)
    loaded, expected = (
        hansa.load_file(delta, base=base),
        hansa.load_file(hansa.decompress_path(delta, name, base=base)),
    )
    assert loaded.keys() == expected.keys()
    assert all(loaded[key].tobytes() == expected[key].tobytes() for key in expected)
