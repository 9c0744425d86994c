"""The readers of .npy and .npz files, against NumPy."""

import io
from pathlib import Path

import numpy as np
import pytest

import hansa
from helpers import run, uneven_weights, weights
from model_files import both_forms, compressed, fault_of, names_in, size_of
from strided import random_array

pytestmark = pytest.mark.usefixtures("here")


def same(loaded, saved):
    native = saved.astype(saved.dtype.newbyteorder("="))
    return (loaded.dtype, loaded.shape, loaded.tobytes()) == (native.dtype, native.shape, native.tobytes())


def test_every_type_in_each_order():
    random = np.random.default_rng(0)
    arrays = {"scalar": np.array(2.5), "empty": np.zeros((0, 3), order="F"), "名/a.npy": np.array([True])}
    for code in "bBhHiIlLefdFD":
        array = random_array(random, (3, 4, 5), code)
        big = array.astype(array.dtype.newbyteorder(">"))
        arrays |= {code: array, f"{code} big": big, f"{code} both": np.asfortranarray(big)}
    np.savez("all.npz", **arrays)
    for form in both_forms("all.npz"):
        loaded = hansa.load_file(form)
        assert hansa.info(form)["format"] == "npz"
        assert loaded.keys() == arrays.keys()
        assert [name for name in arrays if not same(loaded[name], arrays[name])] == []


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(("order", "kind"), [("C", "<f4"), ("F", "<f4"), ("C", ">f8"), ("F", ">c8")])
def test_slices_of_one_array(version, order, kind):
    array = weights((70, 30, 50), np.float32).astype(kind, order)
    with open("one.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    for form in both_forms("one.npy"):
        with hansa.safe_open(form) as file:
            assert file.keys() == [""]
            for index in np.s_[...], np.s_[3], np.s_[5:60:7, ::-1], np.s_[..., 49]:
                assert same(file.get_slice("")[index], array[index])


def test_best_finds_the_rows_in_either_order():
    array = uneven_weights((300, 1024), np.float16)
    np.save("rows.npy", array)
    np.save("columns.npy", array.T)
    best = size_of(compressed("rows.npy", best=True))
    assert best < size_of(compressed("rows.npy")) * 0.98
    assert size_of(compressed("columns.npy", best=True)) < best + 100


def test_a_repeated_array_is_stored_once():
    array = weights(100_000, np.float32)
    np.savez("twice.npz", a=array, longer_name=array)
    assert size_of(compressed("twice.npz")) < array.nbytes


def test_types_that_hansa_lacks_are_listed_and_shrink():
    records = np.zeros(4, [("a]'", "f4"), ("b", [("c", "i2", (2,))])])
    np.savez("odd.npz", text=np.array(["ab", "c"]), records=records, brain=weights(100_000), n=np.arange(3))
    assert size_of(compressed("odd.npz")) < 200_000 * 0.69
    types = {each["name"]: each["dtype"] for each in hansa.info("odd.npz")["tensors"]}
    assert types == {"text": "<U2", "records": "structured", "brain": "<V2", "n": "int64"}
    with hansa.safe_open("odd.npz.hansa") as file:
        assert file.get_tensor("n").tolist() == [0, 1, 2]
        with pytest.raises(hansa.UnsupportedError, match="<U2"):
            file.get_tensor("text")


def test_pickled_and_deflated_arrays_come_back_unlisted():
    np.savez("mixed.npz", objects=np.array([{}, 1]), n=np.arange(3))
    assert names_in(compressed("mixed.npz")) == ["n"]
    with pytest.raises(hansa.UnsupportedError, match="1 of its tensors"):
        hansa.load_file("mixed.npz")
    np.savez_compressed("deflated.npz", a=weights(999, np.float32))
    assert "savez_compressed" in fault_of("deflated.npz")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:50], "truncated"),
        (lambda data: data.replace(b"shape", b"shake"), "not a dict"),
        (lambda data: data.replace(b"NUMPY\1", b"NUMPY\7"), "version"),
        (lambda data: data.replace(b"NUMPY\1", b"NUMPY\2"), "more than 1048576 bytes"),
        (
            lambda data: data.replace(b"(999,), }" + b" " * 30, b"(999,999999999999999,999999999999999),}"),
            "large",
        ),
    ],
)
def test_a_faulty_array_is_bytes_with_a_warning(change, words):
    held = io.BytesIO()
    np.save(held, weights(999, np.float32))
    Path("bad.npy").write_bytes(change(held.getvalue()))
    assert words in fault_of("bad.npy")
    run("compress", "-", "-o", "piped.hansa", input=Path("bad.npy").read_bytes())
    assert run("decompress", "piped.hansa", "-o", "-").stdout == Path("bad.npy").read_bytes()


def test_members_may_not_overlap():
    np.savez("two.npz", a=np.arange(9), b=np.arange(9))
    data = bytearray(Path("two.npz").read_bytes())
    offset_of_second = data.rindex(b"PK\1\2") + 42
    data[offset_of_second : offset_of_second + 4] = bytes(4)
    Path("two.npz").write_bytes(data)
    assert "overlap" in fault_of("two.npz")


def test_a_pipe_gives_the_same_archive():
    np.save("one.npy", weights(200_000, np.float16))
    piped = run("compress", "-", "-o", "-", input=Path("one.npy").read_bytes()).stdout
    assert piped == compressed("one.npy").read_bytes()
