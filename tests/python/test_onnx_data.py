"""ONNX's external data, as the onnx package writes it."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import hansa
import hansa.numpy
from helpers import snapshot, stepped, uneven_weights, weights
from model_files import size_of

pytestmark = pytest.mark.usefixtures("here")

TENSORS = {f"w{i}": weights((300, 200 + i), np.float32, i) for i in range(3)} | {
    "bias": weights(9, np.float32)
}

LAYOUTS = [
    {"location": "model.onnx_data"},
    {"location": "model.onnx.data"},
    {"location": "./weights.bin"},
    {"all_tensors_to_one_file": False},
]


def save(folder, tensors=TENSORS, **layout):
    initializers = [numpy_helper.from_array(values, name) for name, values in tensors.items()]
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "graph", [], [], initializers)
    Path(folder).mkdir(parents=True)
    onnx.save(
        helper.make_model(graph), f"{folder}/model.onnx", save_as_external_data=True, **layout or LAYOUTS[0]
    )
    assert size_of(f"{folder}/model.onnx") < 2000


def assert_loads(path, tensors=TENSORS, **options):
    np.testing.assert_equal(hansa.load_file(path, **options), tensors)


def room_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_model_has_the_tensors_of_its_data_files(layout):
    save("m", **layout)
    hansa.compress_path("m", "z")
    for path in ("m/model.onnx", "z/model.onnx.hansa"):
        assert_loads(path)
        with hansa.safe_open(path) as file:
            np.testing.assert_equal(file.get_slice("w1")[7:290:3, ::-2], TENSORS["w1"][7:290:3, ::-2])
        assert hansa.info(path, histogram=True)["histogram"]
    listed = hansa.info("z")["tensors"]
    assert sorted(tensor["name"] for tensor in listed) == sorted(TENSORS)
    assert all(tensor["stored_size"] < 0.86 * tensor["size"] for tensor in listed if tensor["name"] != "bias")


@pytest.mark.parametrize("name", ["model.onnx", "model.onnx_data"])
def test_either_file_may_be_the_compressed_one(name):
    save("m")
    hansa.compress_path(f"m/{name}", remove=True)
    assert_loads(next(path for path in Path("m").iterdir() if "data" not in path.name))


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("base", ["old", "old/model.onnx", "old.safetensors"])
def test_a_delta_goes_by_name(layout, base):
    later = {"first": weights(333, np.float32)} | {
        name: stepped(values, 0.02) for name, values in TENSORS.items()
    }
    save("old", **layout)
    hansa.numpy.save_file(TENSORS, "old.safetensors")
    save("new", later, **layout)
    with pytest.warns(UserWarning, match="stored whole"):
        hansa.compress_path("new", "z", base=base)
    assert room_of("z") < 0.02 * room_of("new")
    assert_loads("z/model.onnx.hansa", later, base=base)
    assert snapshot(hansa.decompress_path("z", "back", base=base)) == snapshot(Path("new"))
    with pytest.raises(hansa.WrongBaseError):
        hansa.load_file("z/model.onnx.hansa")


def test_the_data_of_a_base_belongs_to_it():
    save("old")
    hansa.numpy.save_file(TENSORS, "new.safetensors")
    with pytest.raises(hansa.Error, match="belongs to the base"):
        hansa.compress_path("new.safetensors", "old/model.onnx_data", base="old/model.onnx", force=True)


def test_data_is_shared_and_modelled_by_its_tensors():
    tensors = {"w": uneven_weights((512, 384), np.float32)}
    save("m/onnx", {"turned": tensors["w"].T.copy()})
    plain = hansa.compress_path("m/onnx/model.onnx_data", "plain")
    shutil.copy("m/onnx/model.onnx_data", "alone")
    best = hansa.compress_path("m/onnx/model.onnx_data", "best", best=True)
    assert size_of(best) < 0.99 * min(size_of(plain), size_of(hansa.compress_path("alone", best=True)))
    hansa.numpy.save_file(tensors, "m/model.safetensors")
    hansa.compress_path("m", "z", share=True, remove=True)
    assert room_of("z/onnx") < 1000
    assert_loads("z/onnx/model.onnx.hansa", {"turned": tensors["w"].T})


def test_data_is_shared_in_a_whole_cache():
    """A blob's name does not say which model describes it."""
    tensors = {"w": weights((512, 384), np.float32)}
    turned = {"turned": tensors["w"].T.copy()}
    cached = Path("m/models--a--b/snapshots/1")
    save(cached, turned)
    hansa.numpy.save_file(tensors, cached / "model.safetensors")
    Path("m/models--a--b/blobs").mkdir()
    for number, path in enumerate(sorted(cached.iterdir())):
        path.rename(f"m/models--a--b/blobs/{number}")
        path.symlink_to(f"../../blobs/{number}")
    original = snapshot(Path("m"))
    hansa.compress_path("m", "z", share=True, remove=True)
    assert size_of("z/models--a--b/blobs/1.hansa") < 1000
    assert_loads("z/models--a--b/snapshots/1/model.onnx.hansa", turned)
    assert snapshot(hansa.decompress_path("z", "back")) == original


def point_to(location):
    model = onnx.load("m/model.onnx", load_external_data=False)
    for pair in (pair for tensor in model.graph.initializer for pair in tensor.external_data):
        pair.value = location if pair.key == "location" else pair.value
    Path("m/model.onnx").write_bytes(model.SerializeToString())


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: os.unlink("m/model.onnx_data"), "'model.onnx_data' .* is missing"),
        (lambda: os.truncate("m/model.onnx_data", 300_000), "too short"),
        (lambda: point_to("../private"), "leads out"),
        (lambda: point_to(os.path.abspath("private")), "leads out"),
        (lambda: (os.symlink("../private", "m/link"), point_to("link")), "link that leads out"),
        (lambda: (os.symlink("..", "m/link"), point_to("link/private")), "link that leads out"),
        (lambda: point_to("model.onnx"), "too short"),
    ],
)
def test_a_data_file_that_cannot_be_used_is_named(spoil, cause):
    save("m")
    shutil.copy("m/model.onnx_data", "private")
    spoil()
    with pytest.raises(hansa.Error, match=cause):
        hansa.load_file("m/model.onnx")
    report = hansa.info("m/model.onnx")
    assert [tensor["name"] for tensor in report["tensors"]] == ["bias"]
    assert "should hold tensors" in report["unlisted"]


def test_a_model_in_a_hub_cache_finds_its_data():
    save("m")
    Path("models--a--b/snapshots/1").mkdir(parents=True)
    os.rename("m", "models--a--b/blobs")
    for number, name in enumerate(["model.onnx", "model.onnx_data"]):
        os.rename(f"models--a--b/blobs/{name}", f"models--a--b/blobs/{number}")
        os.symlink(f"../../blobs/{number}", f"models--a--b/snapshots/1/{name}")
    assert_loads("models--a--b/snapshots/1/model.onnx")
