"""A base that shares memory with what is being saved must not be needed later, when that has changed."""

import os

import numpy as np
import pytest

import hansa
import hansa.numpy
from helpers import stepped, weights

SHAPE = 100, 100


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def torch_of(array):
    return pytest.importorskip("torch").from_numpy(array)


def square(memory, start=0):
    return memory[start : start + 10_000].reshape(SHAPE)


def swapped(array):
    return array.view(array.dtype.newbyteorder())


# Each gives a tensor to save and its base, from one block of memory.
PAIRS = {
    "same": lambda memory: (square(memory),) * 2,
    "transposed": lambda memory: (square(memory), square(memory).T),
    "reversed": lambda memory: (square(memory)[::-1], square(memory)),
    "one value shared": lambda memory: (square(memory), square(memory, 9_999)),
    "with gaps": lambda memory: (memory[:20_000:2].reshape(SHAPE), square(memory, 5)),
    "hansa.Tensor": lambda memory: (hansa.Tensor(memory, "complex64", SHAPE), square(memory)),
    "DLPack": lambda memory: (square(memory), OnlyDlpack(square(memory))),
    "PyTorch": lambda memory: (torch_of(square(memory)), square(memory)),
    "base is copied": lambda memory: (square(memory), swapped(square(memory))),
    "base is copied, and overlaps": lambda memory: (square(memory, 9_999), swapped(square(memory))),
    "tensor is copied": lambda memory: (torch_of(square(memory)).conj(), torch_of(square(memory, 3))),
    "both are copied": lambda memory: (torch_of(square(memory)).conj(),) * 2,
}


@pytest.fixture
def memory():
    """It repeats, so that a delta would be small for any of the views."""
    return np.resize(weights(2, np.float32).view(np.complex64), 30_000) + np.resize([0, 0, 1], 30_000).astype(
        "c8"
    )


def values_of(tensor):
    return hansa.decompress(hansa.compress(tensor))


@pytest.mark.parametrize("pair", PAIRS)
def test_one_tensor_is_stored_whole(memory, pair):
    tensor, base = PAIRS[pair](memory)
    assert hansa.compress(tensor, base=base) == hansa.compress(tensor)


@pytest.mark.parametrize("save", [hansa.save_file, hansa.numpy.save_file])
@pytest.mark.parametrize("pair", PAIRS)
def test_a_file_needs_only_the_part_of_the_base_that_is_a_copy(here, memory, pair, save):
    tensor, live = PAIRS[pair](memory)
    expected, old = values_of(tensor), weights((300, 300))
    new = stepped(old, 0.01)
    with pytest.warns(UserWarning, match="stored whole"):
        save({"live": tensor}, "whole.hansa", base={"live": live})
    save({"live": tensor, "copy": new}, "delta.hansa", base={"live": live, "copy": old})
    assert os.path.getsize("delta.hansa") < os.path.getsize("whole.hansa") + new.nbytes / 20
    memory += 1
    assert hansa.load_file("whole.hansa")["live"].tobytes() == expected.tobytes()
    for base in {"live": live, "copy": old}, {"copy": old}:
        loaded = hansa.load_file("delta.hansa", base=base)
        assert (loaded["live"].tobytes(), loaded["copy"].tobytes()) == (expected.tobytes(), new.tobytes())


@pytest.mark.parametrize("as_given", [lambda array: array, swapped])
def test_a_base_that_is_saved_under_another_name(here, as_given):
    tied = as_given(weights(SHAPE, np.float32))
    with pytest.warns(UserWarning, match="stored whole"):
        hansa.save_file({"head": tied.copy(), "embedding": tied}, "step.hansa", base={"head": tied})
    assert np.array_equal(hansa.load_file("step.hansa")["head"], tied, equal_nan=True)


@pytest.mark.parametrize("as_given", [lambda array: array, swapped])
def test_neighbours_in_one_block_are_still_a_base(here, as_given):
    before, old, new = as_given(np.stack([weights(SHAPE, np.float32)] * 3))
    hansa.save_file({"a": before, "b": new}, "step.hansa", base={"a": old, "b": old})
    assert os.path.getsize("step.hansa") < 1000


@pytest.mark.gpu
def test_a_base_on_a_gpu(here):
    live = torch_of(weights(SHAPE, np.float32)).cuda()
    assert hansa.compress(live, base=live.T) == hansa.compress(live)
    assert len(hansa.compress(live, base=live.clone())) < 1000
