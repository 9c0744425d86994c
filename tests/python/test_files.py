"""safe_open, load_file and save_file, beside the safetensors package."""

import concurrent.futures
import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import hansa
import hansa.numpy
from helpers import run, safetensors_bytes, weights, with_length
from strided import random_array, same_bits, sliced

METADATA = {"note": 'a "quoted"\n名'}


def sample():
    random = np.random.default_rng(0)
    tensors = {code: random_array(random, (3, 5), code) for code in "bBhHiIlLefdF"}
    return tensors | {
        "bool": np.array([True, False]),
        "scalar": np.array(2.5, "f4"),
        "empty": np.zeros((0, 3), "f2"),
        "名.large": weights((9, 100, 301), "f4"),
    }


@pytest.fixture(params=["plain.safetensors", "plain.safetensors.hansa"])
def stored(request, here):
    safetensors.numpy.save_file(sample(), "plain.safetensors", METADATA)
    run("compress", "plain.safetensors")
    return Path(request.param)


def assert_same_tensors(ours, theirs):
    assert list(ours) == list(theirs)
    assert all(same_bits(ours[name], theirs[name]) for name in theirs)


def test_a_file_reads_as_it_does_with_safetensors(stored):
    with hansa.safe_open(stored, "np") as ours, safetensors.safe_open("plain.safetensors", "np") as theirs:
        assert (ours.keys(), ours.offset_keys(), ours.metadata()) == (
            theirs.keys(),
            theirs.offset_keys(),
            METADATA,
        )
        for name in theirs.offset_keys():
            assert same_bits(ours.get_tensor(name), theirs.get_tensor(name))
            assert ours.get_slice(name).get_shape() == theirs.get_slice(name).get_shape()
            assert ours.get_slice(name).get_dtype() == theirs.get_slice(name).get_dtype()
        for index in np.s_[3, -1, 2:7, ..., ::2, :2]:
            for whole in index, (index, 5), (slice(1, 8, 3), index):
                assert same_bits(ours.get_slice("名.large")[whole], theirs.get_slice("名.large")[whole])
        assert same_bits(ours.get_slice("scalar")[...], theirs.get_slice("scalar")[...])
    assert_same_tensors(hansa.numpy.load_file(stored), safetensors.numpy.load_file("plain.safetensors"))


def test_a_slice_takes_what_numpy_takes(stored):
    random, whole = np.random.default_rng(0), sample()["名.large"]
    lazy = hansa.safe_open(stored).get_slice("名.large")

    def bound(length):
        return random.choice([None, int(random.integers(-length - 2, length + 2))])

    for _ in range(300):
        index = [
            random.integers(-length, length)
            if random.random() < 0.3
            else slice(bound(length), bound(length), random.choice([None, -1, 2, -7, 1 << 70]))
            for length in whole.shape
        ][: random.integers(4)]
        if random.random() < 0.3:
            index.insert(random.integers(len(index) + 1), None)
        assert same_bits(lazy[tuple(index)], np.asarray(whole[tuple(index)]))
    assert same_bits(lazy[[4, 1], ..., 0], whole[[4, 1], ..., 0])
    assert len(list(lazy)) == 9
    for index in 9, -10, (0, 0, 0, 0), (..., ...), slice(None, None, 0), slice(0.5), "a", [9]:
        with pytest.raises(hansa.IndexingError):
            lazy[index]


def test_one_handle_serves_many_threads(stored):
    whole = sample()["名.large"]
    with hansa.safe_open(stored) as file, concurrent.futures.ThreadPoolExecutor(8) as pool:
        rows = pool.map(lambda row: file.get_slice("名.large")[row % 9], range(200))
        assert all(same_bits(row, whole[number % 9]) for number, row in enumerate(rows))


def test_a_slice_outlives_its_file_and_then_closes_it(stored):
    before = len(os.listdir("/proc/self/fd"))
    with hansa.safe_open(stored) as file:
        lazy = file.get_slice("scalar")
    with pytest.raises(hansa.ArgumentError, match="closed"):
        file.get_tensor("scalar")
    assert lazy[()] == 2.5
    del lazy
    assert len(os.listdir("/proc/self/fd")) == before


@pytest.mark.parametrize("metadata", [None, METADATA])
def test_what_is_saved_restores_to_the_file_that_safetensors_writes(here, metadata):
    expected = safetensors.numpy.save(sample(), metadata)
    hansa.save_file(sample(), "model.safetensors.hansa", metadata)
    run("decompress", "model.safetensors.hansa")
    hansa.save_file(sample(), "direct", metadata, compress=False)
    assert Path("model.safetensors").read_bytes() == Path("direct").read_bytes() == expected
    assert hansa.safe_open("direct").metadata() == metadata
    assert Path("model.safetensors.hansa").read_bytes() == run("compress", "direct", "-o", "-").stdout


def test_a_plain_name_gets_a_plain_file(here):
    tensors = {"a": np.arange(3, dtype=">i4")}
    hansa.numpy.save_file(tensor_dict=tensors, filename="model.safetensors")
    assert safetensors.numpy.load_file("model.safetensors")["a"].tolist() == [0, 1, 2]
    hansa.save_file(tensors, "model.safetensors", compress=True)
    run("verify", "model.safetensors")


def test_any_strides_and_shared_memory_are_saved(here):
    strided = sliced(np.random.default_rng(0), (70, 33, 257), "f2")
    tensors = {"a": strided, "b": strided, "c": np.broadcast_to(np.int8(3), (4, 5)), "\0\x1b": strided[0].T}
    hansa.save_file(tensors, "model.hansa")
    restored = safetensors.numpy.load(run("decompress", "model.hansa", "-o", "-").stdout)
    assert restored.keys() == tensors.keys()
    assert all(same_bits(restored[name], tensors[name]) for name in tensors)
    hansa.save_file({}, "nothing.hansa", {})
    assert (hansa.load_file("nothing.hansa"), hansa.safe_open("nothing.hansa").metadata()) == ({}, {})


def test_narrow_types(here):
    values = weights((6, 8), "f4") * 100
    wide = {
        name: values.astype(getattr(ml_dtypes, name))
        for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2fnuz")
    }
    unpacked = values.astype(ml_dtypes.float4_e2m1fn)
    hansa.save_file(wide | {"f4": unpacked, "f6": hansa.cast(values, "e3m2")}, "model.hansa")
    described = dict(safetensors.deserialize(run("decompress", "model.hansa", "-o", "-").stdout))
    assert (described["f4"]["dtype"], described["f4"]["shape"]) == ("F4", [6, 8])
    with hansa.safe_open("model.hansa") as file:
        assert all(same_bits(file.get_tensor(name), wide[name]) for name in wide)
        assert (
            file.get_tensor("f4").tobytes() == hansa.cast(values, "e2m1").tobytes() == described["f4"]["data"]
        )
        assert file.get_slice("f4")[1::2, 3:6].tobytes() == hansa.cast(values[1::2, 3:6], "e2m1").tobytes()
        assert file.get_slice("f6")[:, 1].tobytes() == hansa.cast(values[:, 1], "e3m2").tobytes()


@pytest.mark.parametrize(
    ("tensors", "metadata", "words"),
    [
        ({"a": np.ones(1, "c16")}, None, "tensor 'a': safetensors has no type for complex128"),
        ({"a": np.ones(3, ml_dtypes.float4_e2m1fn)}, None, "whole bytes"),
        ({"a": [1]}, None, "tensor 'a': expected an array"),
        ({"__metadata__": np.ones(1)}, None, "cannot be called"),
        ({1: np.ones(1)}, None, "must be a string"),
        ({"\ud800": np.ones(1)}, None, "not valid Unicode"),
        ({}, {"step": 3}, "'step' must be a string"),
        ([np.ones(1)], None, "must map"),
    ],
)
def test_a_refused_save_leaves_the_old_file(here, tensors, metadata, words):
    Path("model").write_text("old")
    with pytest.raises(hansa.Error, match=words):
        hansa.save_file(tensors, "model", metadata)
    assert {path.name: path.read_text() for path in here.iterdir()} == {"model": "old"}


def test_a_full_disk_leaves_the_old_file(here):
    Path("model").write_text("old")
    program = """if True:
        import resource, hansa, numpy
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        hansa.save_file({"a": numpy.random.rand(10000)}, "model")"""
    assert (
        b"hansa.FileError: [Errno 27] cannot write: File too large: 'model'"
        in subprocess.run([sys.executable, "-c", program], stderr=subprocess.PIPE).stderr
    )
    assert {path.name: path.read_text() for path in here.iterdir()} == {"model": "old"}


def test_a_replaced_file_keeps_its_permissions(here):
    Path("model").touch(0o600)
    hansa.save_file(sample(), "model")
    assert Path("model").stat().st_mode & 0o777 == 0o600


def header_only(fields, data=b""):
    return with_length(json.dumps(fields).encode()) + data


ONE_BYTE = {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "not a valid safetensors file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (safetensors_bytes({"a": ("F32", [4], bytes(16))})[:-1], "truncated"),
        (header_only({"a": ONE_BYTE | {"shape": [1 << 40]}}, b"x"), "has 1 bytes"),
        (header_only({"a": ONE_BYTE | {"dtype": "F7"}}, b"x"), "unknown type 'F7'"),
        (header_only({"a": ONE_BYTE | {"shape": [1] * 40}}, b"x"), "rank|dimension"),
        (
            with_length(json.dumps({"a": ONE_BYTE, "b": ONE_BYTE}).replace('"b"', '"a"').encode()) + b"x",
            "two tensors",
        ),
        (header_only({"a": ONE_BYTE, "b": ONE_BYTE}, b"x"), "overlaps"),
        (header_only({"a": ONE_BYTE, "b": ["U8", [1], [1, 2]]}, b"xy"), "not an object"),
        (hansa.compress(np.ones(3)), "hansa.decompress"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(here, content, words):
    Path("model").write_bytes(content)
    with pytest.raises(hansa.Error, match=f"'model': .*({words})"):
        hansa.load_file("model")


def test_what_is_missing(stored):
    with pytest.raises(FileNotFoundError, match="nowhere") as caught:
        hansa.load_file("nowhere")
    assert isinstance(caught.value, hansa.FileError)
    with pytest.raises(hansa.MissingFileError, match="nowhere/model"):
        hansa.save_file({}, "nowhere/model")
    with pytest.raises(hansa.FileError, match="directory"):
        hansa.load_file(".")
    with pytest.raises(hansa.ArgumentError, match="no tensor called 'x'"):
        hansa.safe_open(stored).get_tensor("x")


def test_a_slice_checks_only_the_chunks_that_it_needs(here):
    matrix = weights((1024, 1024))
    hansa.save_file({"w": matrix}, "model")
    damaged = bytearray(Path("model").read_bytes())
    damaged[len(damaged) // 2 + 5000] ^= 1
    Path("model").write_bytes(damaged)
    lazy = hansa.safe_open("model").get_slice("w")
    assert same_bits(lazy[::1000], matrix[::1000])
    with pytest.raises(hansa.DataError, match=r"'model': tensor 'w': .*damaged"):
        lazy[:, 0]


def mebibytes_gained(setup, work):
    """How far the work raises the peak memory of a fresh process."""
    program = f"""if True:
        import re, hansa, numpy as np
        def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
        hansa.set_num_threads(2)
        {setup}
        before = peak()
        {work}
        print(peak() - before)"""
    return float(subprocess.check_output([sys.executable, "-c", program]))


def test_saving_and_loading_hold_no_second_copy(here):
    setup = "x = np.random.default_rng(0).standard_normal((4096, 8192), 'f4')"
    assert mebibytes_gained(setup, "hansa.save_file({'x': x.T}, 'model')") < 32
    assert 120 < mebibytes_gained("pass", "hansa.load_file('model')") < 128 + 32


def test_memory_stays_flat(here):
    Path("trips.py").write_text("""if True:
        import os, hansa, numpy
        def go(count, x=numpy.random.rand(200, 200)):
            for _ in range(count):
                hansa.save_file({"x": x.T}, "model", {"key": "v" * 9999})
                hansa.load_file("model")
                os.remove("model")
                hansa.decompress(hansa.compress(x))""")
    assert mebibytes_gained("import trips; trips.go(50)", "trips.go(1000)") < 4


def test_every_public_name_has_a_docstring():
    assert [name for name in hansa.__all__ if not getattr(hansa, name).__doc__] == []
    assert importlib.import_module("hansa.torch").save_file is hansa.save_file
