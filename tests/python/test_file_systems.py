"""S3 as moto imitates it, fsspec's other file systems, and hansa:: on top of them."""

import errno
import os
import pickle
import subprocess
import sys
import traceback
from pathlib import Path

import fsspec
import numpy as np
import pytest

import hansa
import hansa.filesystem
import hansa.numpy
from helpers import stepped, weights
from mock_s3 import SECRET, serving_s3
from range_server import RangeServer

VALUES = weights((3000, 700), np.float32)


@pytest.fixture(scope="module")
def s3():
    with serving_s3() as service:
        yield service


@pytest.fixture(params=["s3", "memory"])
def folder(request):
    """An empty folder's URL, its storage options, and its file system."""
    options = request.getfixturevalue("s3").options if request.param == "s3" else {}
    url = f"{request.param}://bucket/{os.urandom(4).hex()}"
    return url, options, fsspec.filesystem(request.param, **options)


def names_in(url, system):
    system.invalidate_cache()
    return [path.rpartition("/")[2] for path in system.find(url)]


@pytest.mark.parametrize("name", ["m.safetensors", "m.safetensors.hansa"])
def test_saving_loading_and_a_file_that_is_replaced(folder, name):
    url, options, system = folder
    hansa.save_file({"w": VALUES}, f"{url}/{name}", storage_options=options)
    assert system.cat_file(f"{url}/{name}") == hansa.numpy.save(
        {"w": VALUES}, compress=name.endswith(".hansa")
    )
    assert np.array_equal(hansa.load_file(f"{url}/{name}", storage_options=options)["w"], VALUES)
    with hansa.safe_open(f"{url}/{name}", storage_options=options) as file:
        hansa.save_file({"w": -VALUES}, f"{url}/{name}", storage_options=options)
        with pytest.raises(hansa.FileError, match="changed while it was being read"):
            file.get_slice("w")[1500]
    assert names_in(url, system) == [name]
    with pytest.raises(hansa.MissingFileError, match="absent"):
        hansa.load_file(f"{url}/absent", storage_options=options)
    system.pipe_file(f"{url}/empty", b"")
    with pytest.raises(hansa.DataError):
        hansa.load_file(f"{url}/empty", storage_options=options)


def test_an_unfinished_upload_changes_nothing(folder):
    url, options, system = folder
    system.pipe_file(f"{url}/old", b"old")
    for name in "old", "new":
        with pytest.raises(KeyError), hansa.open(f"{url}/{name}", "wb", storage_options=options) as file:
            file.write(VALUES)
            raise KeyError
        hansa.open(f"{url}/{name}", "wb", storage_options=options).write(b"dropped")
        with pytest.raises(hansa.Error):
            hansa.save_file({"w": VALUES.astype(np.complex128)}, f"{url}/{name}", storage_options=options)
        with pytest.raises(KeyError), fsspec.open(f"hansa::{url}/{name}", "wb", s3=options) as file:
            file.write(b"half")
            raise KeyError
    assert names_in(url, system) == ["old"]
    assert system.cat_file(f"{url}/old") == b"old"
    assert not options or not system.list_multipart_uploads("bucket")


def test_a_remote_folder_as_a_base_which_no_delta_replaces(folder):
    url, options, _ = folder
    first = {"a": VALUES[:300], "b": VALUES[300:600]}
    later = {name: stepped(values, 0.01) for name, values in first.items()}
    for name, values in first.items():
        hansa.save_file({name: values}, f"{url}/{name}.safetensors.hansa", storage_options=options)
    for _ in range(2):
        hansa.save_file(later, f"{url}/delta.hansa", base=url, storage_options=options)
    with pytest.raises(hansa.ArgumentError, match="may be where the base is stored"):
        hansa.save_file(later, f"{url}/a.safetensors.hansa", base=url, storage_options=options)
    with pytest.raises(hansa.WrongBaseError):
        hansa.load_file(f"{url}/delta.hansa", storage_options=options)
    loaded = hansa.load_file(f"{url}/delta.hansa", base=url, storage_options=options)
    assert all(np.array_equal(loaded[name], later[name]) for name in later)


def test_a_row_from_s3_and_a_refusal(s3):
    url = "s3://bucket/row.hansa"
    hansa.save_file({"w": VALUES[:1000]}, url, storage_options=s3.options)
    s3.requests.clear()
    file = hansa.safe_open(url, storage_options=s3.options)
    assert np.array_equal(file.get_slice("w")[500], VALUES[500])
    assert s3.requests == ["GET"] * 3
    s3.is_forbidden = True
    try:
        for call in file.get_tensors, lambda: hansa.save_file({}, url, storage_options=s3.options):
            with pytest.raises(hansa.FileError, match="Denied") as raised:
                call()
            assert (raised.value.errno, raised.value.filename) == (errno.EACCES, url)
            assert SECRET not in "".join(traceback.format_exception(raised.value))
    finally:
        s3.is_forbidden = False


def test_the_chained_file_system_shows_a_shared_folder_as_its_original(folder, here):
    url, options, system = folder
    Path("m").mkdir()
    Path("m/config.json").write_text("{}")
    for name in "m/a.safetensors", "m/b.safetensors":
        hansa.save_file({"w": VALUES[:200]}, name)
    for path in hansa.compress_path("m", share=True).iterdir():
        system.pipe_file(f"{url}/{path.name}", path.read_bytes())
    originals = {path.name: path.read_bytes() for path in Path("m").iterdir()}
    for chained in f"hansa::{url}", f"hansa::file://{here}/m.hansa":
        view, root = fsspec.core.url_to_fs(chained, **({"s3": options} if "s3:" in chained else {}))
        view = pickle.loads(pickle.dumps(view))
        assert {each["name"]: each["size"] for each in view.ls(root)} == {
            f"{root}/{name}": len(content) for name, content in originals.items()
        }
        assert view.cat(f"{root}/*") == {f"{root}/{name}": content for name, content in originals.items()}
        assert view.cat_file(f"{root}/b.safetensors.hansa", -9) == originals["b.safetensors"][-9:]
        assert view.isdir(root)
        assert not view.exists(f"{root}/absent")
        with view.open(f"{root}/notes.hansa", "w") as file:
            file.write("text " * 9999)
        assert view.read_text(f"{root}/notes") == "text " * 9999
    assert system.size(f"{url}/notes.hansa") < 999


def test_the_chain_over_http_with_a_base(here):
    np.save("first.npy", VALUES[:300])
    with fsspec.open("hansa::later.npy.hansa", "wb", base="first.npy") as file:
        np.save(file, stepped(VALUES[:300], 0.01))
    assert os.path.getsize("later.npy.hansa") < 50_000
    with RangeServer() as server:
        url = server.put("later.npy.hansa", Path("later.npy.hansa").read_bytes())
        with fsspec.open(f"hansa::{url.removesuffix('.hansa')}?sig=1", base="first.npy") as file:
            assert np.array_equal(np.load(file), stepped(VALUES[:300], 0.01))
        assert all(path.endswith("?sig=1") for path, _ in server.requests)


def test_a_file_url_is_a_path_and_a_name_with_colons_is_no_url(here):
    hansa.save_file({"w": VALUES[:9]}, f"file://{here}/a::b")
    assert np.array_equal(hansa.load_file("a::b")["w"], VALUES[:9])


def test_fsspec_is_imported_only_when_needed():
    program = "import sys, hansa, hansa.numpy; sys.exit('fsspec' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
