import os
import signal
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import hansa
from helpers import run, stepped, weights

COUNT = 400_000


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.bfloat16, np.float32, np.float64, ml_dtypes.float8_e4m3fn, np.complex64]
)
@pytest.mark.parametrize("share", [0, 0.00001, 0.02, 0.3, 1])
def test_any_share_of_changes_comes_back(dtype, share):
    old = weights(COUNT + 3, dtype)
    new = stepped(old, share)
    delta = hansa.compress(new, base=old)
    assert len(delta) < 1500 + COUNT * min(share * 2.5, 0.45)
    assert hansa.decompress(delta, base=old).tobytes() == new.tobytes()
    assert hansa.decompress(delta, base=old, out=old) is old
    assert old.tobytes() == new.tobytes()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64])
def test_the_largest_differences(dtype):
    half = 1 << 8 * np.dtype(dtype).itemsize - 1
    old = np.random.default_rng(0).integers(0, 2 * half, COUNT, dtype)
    for every in 1, 100:
        new = old.copy()
        new[::every] += np.resize(np.array([half, half - 1, half + 1, 2 * half - 1], dtype), COUNT // every)
        delta = hansa.compress(new, base=old)
        assert len(delta) < old.nbytes * 0.8
        assert np.array_equal(hansa.decompress(delta, base=old), new)


def test_sizes_and_threads():
    old = weights(5_000_000)
    new = stepped(old, 0.02)
    assert len(hansa.compress(old.copy(), base=old)) < old.nbytes * 0.001
    assert len(hansa.compress(new, base=weights(old.size, seed=1))) < len(hansa.compress(new)) + 100
    deltas = set()
    for threads in 1, 2, 5:
        hansa.set_num_threads(threads)
        deltas.add(bytes(hansa.compress(new, base=old)))
    (delta,) = deltas
    assert len(delta) < old.nbytes * 0.02
    for skew in 0, 2, 31:
        out = np.zeros(old.nbytes + skew, np.uint8)[skew:].view(old.dtype)
        assert hansa.decompress(delta, base=hansa.compress(old), out=out).tobytes() == new.tobytes()


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[::-1, ::2]])
def test_a_failed_update_in_place_touches_nothing(view):
    held = view(weights((900, 900)))
    old = held.copy()
    new = stepped(old, 0.02)
    new[:300] = view(weights((900, 900), seed=1))[:300]
    delta = hansa.compress(new, base=held)
    for place in range(20, len(delta), len(delta) // 20), range(len(delta) - 300, len(delta), 7):
        for at in place:
            damaged = delta.copy()
            damaged[at] ^= 4
            with pytest.raises(hansa.DataError):
                hansa.decompress(damaged, base=held, out=held)
    with pytest.raises(hansa.WrongBaseError, match="none was given"):
        hansa.decompress(delta, out=held)
    held[-1, -1] = -held[-1, -1]
    with pytest.raises(hansa.WrongBaseError, match="has other values"):
        hansa.decompress(delta, base=held, out=held)
    held[-1, -1] = -held[-1, -1]
    assert held.tobytes() == old.tobytes()
    hansa.decompress(delta, base=held, out=held)
    with pytest.raises(hansa.WrongBaseError):
        hansa.decompress(delta, base=held, out=held)
    assert held.tobytes() == new.tobytes()


def test_a_signal_never_leaves_half_an_update():
    old = weights(8_000_000)
    new = stepped(old, 0.3)
    delta, held = hansa.compress(new, base=old), old.copy()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in np.geomspace(1e-5, 0.03, 12):
            held[:] = old
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                hansa.decompress(delta, base=held, out=held)
                time.sleep(60)
            assert held.tobytes() in (old.tobytes(), new.tobytes())
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_a_base_must_suit_the_tensor():
    memory = weights(2001)
    old = memory[:2000]
    with pytest.raises(hansa.ArgumentError, match=r"bfloat16\[2000\], but the base is bfloat16\[40, 50\]"):
        hansa.compress(old, base=old.reshape(40, 50))
    delta = hansa.compress(stepped(old, 0.1), base=old)
    with pytest.raises(hansa.WrongBaseError, match="another type or shape"):
        hansa.decompress(delta, base=old.view(np.float16))
    with pytest.raises(hansa.ArgumentError, match="overlaps the base"):
        hansa.decompress(delta, base=old, out=memory[1:])


@pytest.fixture
def models(here):
    old = {name: weights((700, 400), seed=seed) for seed, name in enumerate("abc")}
    new = {"a": old["a"], "b": stepped(old["b"], 0.02), "c": old["c"][:7], "d": weights(900, seed=9)}
    hansa.save_file(old, "old.safetensors")
    hansa.save_file(new, "new.hansa", base="old.safetensors")
    return old, new


def test_any_form_of_the_base_will_do(models):
    old, new = models
    assert os.path.getsize("new.hansa") < 16_000
    os.makedirs("shards/inner")
    hansa.save_file({"b": old["b"]}, "shards/1.safetensors.hansa", best=True)
    hansa.save_file({"a": old["a"], "other": old["c"]}, "shards/inner/2.safetensors")
    hansa.save_file({"a": old["b"], "b": old["a"]}, "shards/0-with-the-same-names.safetensors")
    with pytest.warns(UserWarning, match="may need any of them"):
        hansa.save_file(new, "shards/delta.hansa", base="shards")
    assert os.path.getsize("shards/delta.hansa") < 16_000
    for base in "old.safetensors", Path("shards"), old:
        for path in "new.hansa", "shards/delta.hansa":
            loaded = hansa.load_file(path, base=base)
            assert {name: each.tobytes() for name, each in loaded.items()} == {
                name: each.tobytes() for name, each in new.items()
            }


def test_a_slice_checks_only_what_it_reads(models):
    old, new = models
    old["b"][699, 0] = 5
    with hansa.safe_open("new.hansa", base=old) as file:
        assert file.get_slice("b")[:300].tobytes() == new["b"][:300].tobytes()
        with pytest.raises(hansa.WrongBaseError, match=r"tensor 'b'.*needs the base 'old.safetensors'"):
            file.get_slice("b")[690]


def test_what_cannot_be_a_base(models):
    old, new = models
    with pytest.raises(hansa.WrongBaseError, match=r"'old.safetensors' \(3 tensors.*none was given"):
        hansa.safe_open("new.hansa")
    with pytest.raises(hansa.WrongBaseError, match="no tensor of this name"):
        hansa.load_file("new.hansa", base={"a": old["a"]})
    with pytest.raises(hansa.MissingFileError):
        hansa.load_file("new.hansa", base="absent")
    with pytest.raises(hansa.ArgumentError, match="need an archive"):
        hansa.save_file(new, "plain.safetensors", base=old)
    run("compress", "old.safetensors", "-o", "old.hansa")
    with pytest.raises(hansa.ArgumentError, match="belongs to the base"):
        hansa.save_file(new, "old.hansa", base="old.hansa")
    with pytest.raises(hansa.ArgumentError, match="where the base is stored"):
        hansa.save_file(new, "old.hansa", base=hansa.load_file("old.hansa"))
    with pytest.warns(UserWarning, match="stored whole"):
        hansa.save_file({"module.a": old["a"]}, "renamed.hansa", base=old)
