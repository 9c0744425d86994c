"""Types that safetensors lacks, which a file records in its metadata."""

import json
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import hansa
from helpers import ROOT, stepped, weights

TYPES = ["hifloat8", "float4_e1m2", "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz"]


def facts(tensor):
    return hansa.dtype(tensor.dtype), tuple(tensor.shape), tensor.tobytes()


def cast(values, dtype):
    return hansa.cast(hansa.Tensor(np.ascontiguousarray(values), "float32", values.shape), dtype)


@pytest.fixture
def values(here):
    made = weights((300, 64), np.float32) * 50
    hansa.save_file({"w": made, "bytes": np.arange(6, dtype=np.uint8)}, "model.safetensors", {"a": "b"})
    return made


@pytest.mark.parametrize("name", ["out.safetensors", "out.safetensors.hansa"])
@pytest.mark.parametrize("dtype", TYPES)
def test_what_cast_wrote_loads_with_its_type(values, dtype, name):
    hansa.cast_path("model.safetensors", name, dtype)
    loaded = hansa.load_file(name)
    assert facts(loaded["w"]) == facts(cast(values, dtype))
    assert loaded["bytes"].dtype == np.uint8
    assert isinstance(loaded["w"], np.ndarray if hasattr(ml_dtypes, dtype) else hansa.Tensor)
    with hansa.safe_open(name) as file:
        part = file.get_slice("w")
        assert (part.dtype, part.get_dtype(), part.get_shape()) == (dtype, "U8", [300, 64])
        assert facts(part[7:90:3, 5:11]) == facts(cast(values[7:90:3, 5:11], dtype))
        if dtype != "float4_e1m2":
            assert facts(part[[5, 2]]) == facts(cast(values[[5, 2]], dtype))
    report = hansa.info(name, histogram=True)
    listed = {each["name"]: (each["dtype"], each["shape"]) for each in report["tensors"]}
    assert listed["w"] == (dtype, [300, 64])
    assert report["histogram"]["values"] == values.size


@pytest.mark.parametrize("dtype", ["hifloat8", "float4_e1m2", "float8_e3m4"])
def test_pytorch_gets_a_tensor_of_hansa(values, dtype):
    pytest.importorskip("torch")
    hansa.cast_path("model.safetensors", "out.hansa", dtype)
    assert facts(hansa.load_file("out.hansa", "pt")["w"]) == facts(cast(values, dtype))


@pytest.mark.parametrize("path", sorted((ROOT / "tests/golden/casts").glob("*")), ids=lambda path: path.stem)
def test_loading_and_saving_gives_the_same_file(here, path):
    with hansa.safe_open(path) as file:
        tensors, metadata = file.get_tensors(), file.metadata()
    recorded = json.loads((metadata or {}).get("hansa.dtypes", "{}"))
    assert {name: hansa.dtype(tensors[name].dtype) for name in recorded} == recorded
    for given in metadata, None:
        hansa.save_file(tensors, "again.safetensors", given)
        with hansa.safe_open("again.safetensors") as file:
            assert json.loads((file.metadata() or {}).get("hansa.dtypes", "{}")) == recorded
            assert {k: facts(v) for k, v in file.get_tensors().items()} == {
                k: facts(v) for k, v in tensors.items()
            }


def test_other_programs_see_bytes(values):
    tensors = {'a"\0é': cast(values, "hifloat8"), "b": cast(values, "e1m2"), "c": cast(values[0, :1], "hif8")}
    hansa.save_file(tensors, "out.safetensors")
    theirs = safetensors.numpy.load_file("out.safetensors")
    assert [theirs[name].shape for name in tensors] == [(300, 64), (300, 32), (1,)]
    for name, loaded in hansa.load_file("out.safetensors").items():
        assert facts(loaded) == facts(tensors[name])
        assert theirs[name].dtype == np.uint8 and theirs[name].tobytes() == loaded.tobytes()
    with pytest.raises(hansa.ArgumentError, match="its rows end inside"):
        hansa.save_file({"odd": cast(values[:, :3], "e1m2")}, "out.safetensors")


def test_a_record_that_is_given_counts_only_for_bytes(values):
    stale = {"hansa.dtypes": json.dumps(dict.fromkeys(["typed", "bytes", "wide", "gone"], "float4_e1m2"))}
    tensors = {"typed": cast(values, "hifloat8"), "bytes": np.ones(4, np.uint8), "wide": values}
    hansa.save_file(tensors, "out.hansa", stale)
    with hansa.safe_open("out.hansa") as file:
        assert json.loads(file.metadata()["hansa.dtypes"]) == {"typed": "hifloat8", "bytes": "float4_e1m2"}
        assert file.get_tensor("bytes").shape == (8,)


@pytest.mark.parametrize(
    "record", ["", "[1]", "{", '{"w":7}', '{"w":"later"}', '{"w":"float32"}', '{"w":"e2m3"}', '{"x":"hif8"}']
)
def test_a_record_that_makes_no_sense_leaves_the_bytes(here, record):
    safetensors.numpy.save_file({"w": np.ones(4, np.uint8)}, "file", {"hansa.dtypes": record})
    assert facts(hansa.load_file("file")["w"]) == ("uint8", (4,), b"\1" * 4)


@pytest.mark.parametrize("dtype", ["hifloat8", "float4_e1m2"])
def test_a_base_has_the_keys_of_its_bytes(here, dtype):
    old = np.random.default_rng(0).integers(0, 256, (300, 200), np.uint8)
    new = stepped(old, 0.01)
    shape = 300, 200 * 8 // hansa.dtype(dtype).bits
    typed_old, typed_new = (hansa.Tensor(each, dtype, shape) for each in (old, new))
    hansa.save_file({"w": old}, "bytes.safetensors")
    hansa.save_file({"w": typed_old}, "typed.hansa")
    bases = "bytes.safetensors", "typed.hansa", {"w": old}, {"w": typed_old}
    for made_against in bases:
        for saved in new, typed_new:
            hansa.save_file({"w": saved}, "delta.hansa", base=made_against)
            assert os.path.getsize("delta.hansa") < 3000
            for base in bases:
                assert facts(hansa.load_file("delta.hansa", base=base)["w"]) == facts(saved)
            Path("delta.hansa").unlink()
