"""Files and PyTorch."""

import weakref
from pathlib import Path

import pytest

import hansa
import hansa.torch
from helpers import run

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors")
pytest.importorskip("safetensors.torch")


def sample():
    names = (
        "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 complex64"
    )
    names += " float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu"
    values = torch.arange(1.0, 25).reshape(2, 3, 4)
    return {name: values.to(getattr(torch, name), copy=True) for name in names.split()} | {
        "pairs": values.to(torch.uint8).view(torch.float4_e2m1fn_x2),
        "scalar": torch.tensor(3),
        "empty": torch.zeros(2, 0),
    }


def same(a, b):
    as_bytes = [each.contiguous().reshape(-1).view(torch.uint8) for each in (a, b)]
    return (a.dtype, a.shape) == (b.dtype, b.shape) and torch.equal(*as_bytes)


def test_side_by_side_with_safetensors(here):
    hansa.torch.save_file(sample(), "model.safetensors.hansa", {"format": "pt"})
    run("decompress", "model.safetensors.hansa")
    assert Path("model.safetensors").read_bytes() == safetensors.torch.save(sample(), {"format": "pt"})
    theirs = safetensors.torch.load_file("model.safetensors")
    for path in "model.safetensors", "model.safetensors.hansa":
        ours = hansa.torch.load_file(path)
        assert list(ours) == list(theirs)
        assert all(same(ours[name], theirs[name]) for name in theirs)
        lazy = [
            module.safe_open(file, "pt").get_slice("bfloat16")
            for module, file in ((hansa, path), (safetensors, "model.safetensors"))
        ]
        for index in (
            1,
            (..., -1),
            (None, 0, slice(0, 9, 2)),
            slice(2, 1),
            [1, 0],
            torch.tensor([1]),
            (0, 0, 0),
        ):
            assert same(lazy[0][index], lazy[1][index])
    assert same(hansa.safe_open(path, "pt").get_slice("pairs")[1, :, 2:6], theirs["pairs"][1, :, 1:3])


def test_results_go_to_a_device(here):
    hansa.save_file({"a": torch.ones(3)}, "model")
    assert hansa.torch.load_file("model", "meta")["a"].is_meta
    with pytest.raises(hansa.UnsupportedError, match="device 'nowhere'"):
        hansa.torch.load_file("model", "nowhere")
    with pytest.raises(hansa.ArgumentError, match="needs framework='pt'"):
        hansa.load_file("model", device="meta")


def test_nothing_holds_on_to_a_tensor(here):
    parameter = torch.nn.Parameter(torch.randn(300, 200))
    archive = torch.frombuffer(hansa.compress(parameter), dtype=torch.uint8).clone()
    hansa.save_file({"a": parameter.T}, "model")
    loaded = hansa.torch.load_file("model")["a"]
    assert torch.equal(loaded.T, hansa.decompress(archive, framework="pt"))
    for tensor in parameter, archive, loaded:
        tensor.untyped_storage().resize_(0)
    reference = weakref.ref(parameter)
    del parameter
    assert reference() is None


class Rows(torch.utils.data.Dataset):
    def __init__(self, path):
        self.lazy = hansa.safe_open(path, "pt").get_slice("x")

    def __len__(self):
        return self.lazy.get_shape()[0]

    def __getitem__(self, number):
        return hansa.cast(self.lazy[number], "float32")


def test_forked_data_loader_workers_share_an_open_file(here):
    hansa.set_num_threads(2)
    x = torch.randn(6, 1 << 20).bfloat16()
    hansa.save_file({"x": x}, "model")
    loader = torch.utils.data.DataLoader(
        Rows("model"), num_workers=2, multiprocessing_context="fork", timeout=120
    )
    assert torch.equal(torch.cat(list(loader)), x.float())
