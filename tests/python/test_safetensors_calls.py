"""save, load, save_model and load_model, beside the safetensors package."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import hansa
import hansa.numpy
import hansa.torch
from helpers import stepped, weights

torch = pytest.importorskip("torch")
theirs = pytest.importorskip("safetensors.torch")


@pytest.mark.parametrize(
    ("ours", "other", "make"),
    [(hansa.numpy, safetensors.numpy, np.array), (hansa.torch, theirs, torch.tensor)],
)
def test_save_and_load(ours, other, make):
    values = weights((300, 300), np.float32)
    tensors = {"w": make(values), "steps": make([1, 2]), "none": make(np.zeros((0, 2)))}
    plain, archive = other.save(tensors, {"k": "v"}), ours.save(tensors, {"k": "v"})
    assert type(archive) is bytes
    assert len(archive) < 0.86 * len(plain)
    assert ours.save(tensors, {"k": "v"}, compress=False) == plain
    for data in plain, archive, bytearray(archive), memoryview(archive):
        assert other.save(ours.load(data), {"k": "v"}) == plain
    later = {"w": make(stepped(values, 0.01))}
    delta = ours.save(later, base=tensors)
    assert len(delta) < len(archive) / 10
    assert other.save(ours.load(delta, base=tensors)) == other.save(later)
    for bad in b"", archive[:-9], plain[:-9]:
        with pytest.raises(hansa.DataError):
            ours.load(bad)
    with pytest.raises(hansa.ArgumentError, match="bytes-like"):
        ours.load("model.safetensors")


def module(seed, *, is_tied=True):
    torch.manual_seed(seed)
    made = torch.nn.ModuleDict({"head": torch.nn.Linear(8, 50), "embed": torch.nn.Embedding(50, 8)})
    made.register_buffer("table", torch.randn(6, 4))
    made.register_buffer("a_row", made.table[2] if is_tied else torch.randn(4))
    made.register_buffer("turned", torch.randn(3, 5).T)
    if is_tied:
        made["head"].weight = made["embed"].weight
    return made


def assert_same(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("metadata", [None, {"a_row": "the user's own", "step": "1"}])
@pytest.mark.parametrize("is_tied", [True, False])
def test_a_model_is_saved_as_safetensors_saves_it(here, is_tied, metadata):
    model, given = module(0, is_tied=is_tied), metadata and dict(metadata)
    theirs.save_model(model, "theirs", metadata and dict(metadata))
    for name in "ours.safetensors", "ours.safetensors.hansa":
        hansa.torch.save_model(model, name, given)
        assert given == metadata
        assert hansa.safe_open(name).metadata() == safetensors.safe_open("theirs", "pt").metadata()
        assert hansa.safe_open(name).offset_keys() == hansa.safe_open("theirs").offset_keys()
    for load, name in (
        (theirs.load_model, "ours.safetensors"),
        (hansa.torch.load_model, "ours.safetensors.hansa"),
    ):
        other = module(1, is_tied=is_tied)
        assert load(other, name) == (set(), [])
        assert_same(other, model)
        assert (other["head"].weight is other["embed"].weight) == is_tied


@pytest.mark.parametrize("is_tied", [True, False])
@pytest.mark.parametrize(
    "left_out",
    [[], ["embed.weight", "a_row"], ["head.weight", "table"], ["embed.weight", "head.weight"], ["head.bias"]],
)
@pytest.mark.parametrize("extra", [{}, {"stray": torch.ones(1)}])
def test_what_is_missing_or_unexpected_is_as_in_safetensors(here, is_tied, left_out, extra):
    state = {name: each for name, each in module(0).state_dict().items() if name not in left_out}
    hansa.save_file(state | extra, "m.safetensors")
    expected_model, model = module(1, is_tied=is_tied), module(1, is_tied=is_tied)
    missing, unexpected = theirs.load_model(expected_model, "m.safetensors", strict=False)
    found = hansa.torch.load_model(model, Path("m.safetensors"), strict=False)
    assert (found[0], sorted(found[1])) == (missing, sorted(unexpected))
    assert_same(model, expected_model)
    if missing or unexpected:
        with pytest.raises(RuntimeError, match=[*missing, *unexpected][0]):
            hansa.torch.load_model(model, "m.safetensors")
    else:
        hansa.torch.load_model(model, "m.safetensors")


def test_views_of_which_none_holds_the_others_are_all_saved(here):
    def overlapping(seed):
        made, values = torch.nn.Module(), torch.from_numpy(weights(10, np.float32, seed))
        for name, view in {"front": values[:7], "back": values[3:], "same": values[:1].expand(10)}.items():
            made.register_buffer(name, view)
        return made

    hansa.torch.save_model(overlapping(0), "m")
    torch.testing.assert_close(hansa.torch.load_file("m"), dict(overlapping(0).state_dict()), rtol=0, atol=0)


def test_a_wrong_shape_or_module(here):
    hansa.torch.save_model(torch.nn.Linear(2, 3), "m")
    with pytest.raises(hansa.MismatchError, match="size mismatch for weight"):
        hansa.torch.load_model(torch.nn.Linear(3, 3), "m")
    with pytest.raises(hansa.ArgumentError, match="Module, not dict"):
        hansa.torch.save_model({}, "m")
