"""Folders as people have them: links, caches, litter, odd names, and models that grow or are replaced."""

import os
import re
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from helpers import (
    HANSA,
    refused,
    run,
    safetensors_bytes,
    snapshot,
    two_tensors,
    weights,
    write_sharded_model,
)

SECRET = b"not for upload"


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def model_bytes(seed=0):
    return safetensors_bytes(two_tensors(20_000, seed))


def regular_files(folder):
    return {
        str(each.relative_to(folder))
        for each in Path(folder).rglob("*")
        if each.is_file() and not each.is_symlink()
    }


def test_weights_are_chosen_by_content(here):
    floats = weights(100_000, np.float32).tobytes()
    chosen = [
        "model.onnx_data",
        "model.onnx.data",
        "flax_model.msgpack",
        "tf_model.h5",
        "__0_0.distcp",
        "blob",
        "speech_tokenizer_v1.onnx.data",
        "speech_tokenizer.bin",
        "vocab_projector.weight",
    ]
    for name in chosen:
        put(f"m/{name}", b"head" + floats)
    put("m/9f8e", model_bytes())
    plain = {
        "tokenizer.json": b'{"a": 1}' * 50_000,
        "spiece.model": floats,
        "tokenizer.model.v3": floats,
        "tokenizer.bin": b"a list of words\n" * 1000,
        "sample.wav": b"RIFF" + floats,
        "picture.png": np.random.default_rng(0).bytes(300_000),
        "._model.safetensors": b"\0\5\x16\7" + bytes(4000),
    }
    for name, content in plain.items():
        put(f"m/{name}", content)
    run("compress", "m", "-o", "z")
    assert regular_files("z") == {
        ".hansa-manifest",
        "9f8e.hansa",
        *plain,
        *(f"{name}.hansa" for name in chosen),
    }
    run("decompress", "z", "-o", "back")
    assert snapshot(Path("back")) == snapshot(Path("m"))


@pytest.mark.parametrize("command", [["compress"], ["decompress"], ["cast", "--to", "f16"]])
@pytest.mark.parametrize("name", ["README.md", "more.bin", "sub/.hansa-manifest", "data"])
def test_a_link_to_a_private_file_stays_a_link(here, command, name):
    put("private/key", SECRET)
    put("m/model.safetensors", model_bytes())
    Path("m/sub").mkdir()
    target = here / ("private" if name == "data" else "private/key")
    os.symlink(target, f"m/{name}")
    assert "stays a link" in run(*command, "m", "-o", "z").stderr
    assert Path("z", name).readlink() == target
    assert not any(SECRET in Path("z", each).read_bytes() for each in regular_files("z"))


def test_a_linked_archive_is_taken_only_if_it_holds_weights(here):
    contents = {"key": SECRET, "a": model_bytes(), "b": weights(100_000, np.float32).tobytes()}
    Path("m").mkdir()
    for name, content in contents.items():
        put(f"private/{name}", content)
        run("compress", f"private/{name}")
        os.symlink(f"../private/{name}.hansa", f"m/{name}.safetensors.hansa")
    assert "stays a link" in run("compress", "m", "-o", "z").stderr
    assert regular_files("z") == {".hansa-manifest", "a.safetensors.hansa", "b.safetensors.hansa"}


def test_a_link_to_a_folder_within_comes_back_as_a_link(here):
    put("run/2/model.safetensors", model_bytes())
    Path("run/names").mkdir()
    kept = {"latest": "2", "names/best": "../2"}
    for name, text in (kept | {"round": "../run/2", "whole": here / "run/2"}).items():
        os.symlink(text, f"run/{name}")
    assert "warning" not in run("compress", "run", "--rm").stderr
    assert regular_files("run.hansa") == {
        ".hansa-manifest",
        *(f"{folder}/model.safetensors.hansa" for folder in ("2", "round", "whole")),
    }
    run("verify", "run.hansa")
    run("decompress", "run.hansa", "-o", "back")
    assert {name: os.readlink(f"back/{name}") for name in kept} == kept
    assert Path("back/names/best/model.safetensors").read_bytes() == model_bytes()


def test_of_a_linked_folder_only_the_weights_are_taken(here):
    put("common/vae/model.safetensors", model_bytes())
    put("common/vae/key", SECRET)
    put("common/vae/deeper/key", SECRET)
    Path("m").mkdir()
    os.symlink("../common/vae", "m/vae")
    run("compress", "--rm", "m", "-o", "z")
    assert regular_files("z") == {".hansa-manifest", "vae/model.safetensors.hansa"}
    run("verify", "z")
    run("decompress", "z", "-o", "back")
    for name in "model.safetensors", "key", "deeper/key":
        assert Path("back/vae", name).read_bytes() == Path("common/vae", name).read_bytes()


@pytest.fixture
def cached(here):
    """A snapshot in a Hugging Face cache."""
    repository = Path("hub/models--a--b")
    put(repository / "refs/main", b"r1")
    (repository / "snapshots/r1").mkdir(parents=True)
    for number, (name, content) in enumerate(
        {"model.safetensors": model_bytes(), "config.json": b"{}"}.items()
    ):
        put(repository / f"blobs/{number:064}", content)
        (repository / "snapshots/r1" / name).symlink_to(f"../../blobs/{number:064}")
    return repository / "snapshots/r1"


@pytest.mark.parametrize("below", ["", "/model.safetensors", "/../..", "/../../.."])
def test_a_cache_is_left_whole(cached, below):
    before = snapshot(Path("hub"))
    assert "cache" in run("compress", "--rm", f"{cached}{below}", "-o", "z").stderr
    assert snapshot(Path("hub")) == before


def test_only_a_snapshots_own_cache_is_read_through_links(cached):
    run("compress", cached, "-o", "z")
    assert regular_files("z") == {".hansa-manifest", "config.json", "model.safetensors.hansa"}
    Path("m").mkdir()
    os.symlink(f"../{cached}", "m/other")
    os.symlink(f"../{cached}/config.json", "m/config.json")
    run("compress", "m")
    assert regular_files("m.hansa") == {".hansa-manifest", "other/model.safetensors.hansa"}


def test_the_summary_counts_a_file_with_two_names_once(cached):
    summary = run("compress", "hub", "-o", "z").stderr
    written = sum(Path("z", name).stat().st_size for name in regular_files("z"))
    share = float(re.search(r"\(([\d.]+)%\)", summary)[1])
    assert share == pytest.approx(100 * written / (len(model_bytes()) + 4), abs=0.1)


@pytest.mark.parametrize("has_manifest", [True, False])
def test_a_folder_that_has_grown_is_compressed_again(here, has_manifest):
    put("run/1/model.safetensors", model_bytes(1))
    run("compress", "run")
    if not has_manifest:
        os.unlink("run.hansa/.hansa-manifest")
    first = os.stat("run.hansa/1/model.safetensors.hansa")
    put("run/2/model.safetensors", model_bytes(2))
    run("compress", "run")
    assert os.stat("run.hansa/1/model.safetensors.hansa").st_ino == first.st_ino
    put("run.hansa/3/model.safetensors", model_bytes(3))
    run("compress", "--rm", "run.hansa")
    assert regular_files("run.hansa") == {".hansa-manifest", *(f"{i}/model.safetensors.hansa" for i in "123")}
    assert b"all 3 files are sound" in run("verify", "run.hansa").stdout


def test_a_file_that_has_changed_since_is_not_passed_over(here):
    put("run/1.pt", model_bytes(1))
    run("compress", "run")
    put("run/1.pt", model_bytes(3))
    put("run/2.pt", model_bytes(2))
    assert "'1.pt.hansa', which differs" in refused("compress", "--rm", "run")
    run("compress", "-f", "run")
    run("decompress", "run.hansa", "-o", "back")
    assert snapshot(Path("back")) == snapshot(Path("run"))


@pytest.mark.parametrize("command", [["compress"], ["cast", "--to", "f16"]])
@pytest.mark.parametrize(("old", "new"), [("single", "sharded"), ("sharded", "single")])
def test_force_gives_the_new_model_whole_and_keeps_what_is_not_the_models(here, command, old, new):
    put("single/model.safetensors", model_bytes())
    write_sharded_model("sharded")
    run(*command, new, "-o", "fresh")
    run(*command, old, "-o", "z")
    mine = {"notes.txt": b"mine", "adapter/model.safetensors": model_bytes(5)}
    for name, content in mine.items():
        put(f"z/{name}", content)
    folder = os.stat("z").st_ino
    run(*command, "-f", new, "-o", "z")
    after = snapshot(Path("z"))
    assert {name for name in after if "model" in name} == {
        *(n for n in os.listdir("fresh") if "model" in n),
        "adapter/model.safetensors",
    }
    assert after.items() >= mine.items()
    assert os.stat("z").st_ino == folder


def test_force_keeps_the_only_copies_of_other_checkpoints(here):
    first = {
        f"{name}.safetensors": model_bytes(seed) for seed, name in enumerate(["1", "2", "last", "model"])
    }
    second = {
        f"{name}.safetensors": model_bytes(9 + seed) for seed, name in enumerate(["3", "last", "model"])
    }
    first |= {"NOTES.md": b"mine", "tokenizer.json": b"{}", "config.json": b"{}", "results.json": b"{}"}
    for files in first, second:
        for name, content in files.items():
            put(f"run/{name}", content)
        run("compress", "run", "--rm", "-f")
    run("verify", "run.hansa")
    run("decompress", "run.hansa")
    assert snapshot(Path("run")) == first | second


@pytest.mark.parametrize(
    ("old", "new", "staying"),
    [
        ("consolidated.00.pth consolidated.01.pth consolidated.02.pth", "consolidated.00.pth", ""),
        ("__0_0.distcp __1_0.distcp __1_1.distcp", "__0_0.distcp", ""),
        ("mp_rank_00_model_states.pt mp_rank_01_model_states.pt", "mp_rank_00_model_states.pt", ""),
        ("pytorch_model.bin model.onnx", "model.safetensors", "model.ckpt model.ema.pt model.npy rank8.bin"),
        ("model.sft tokenizer.model added_tokens.json", "model.sft tokenizer.json", "config.json"),
        ("model.sft generation_config.json", "model.sft config.json", "tokenizer.json"),
    ],
)
def test_what_goes_with_the_old_model(here, old, new, staying):
    for seed, (folder, names) in enumerate([("old", f"{old} {staying}"), ("new", new)]):
        for name in names.split():
            put(f"{folder}/{name}", b"{}" if name.endswith(".json") else model_bytes(seed))
    run("compress", "old", "-o", "z")
    run("compress", "-f", "new", "-o", "z")
    run("verify", "z")
    run("decompress", "z", "-o", "back")
    kept = {name: Path("old", name).read_bytes() for name in staying.split()}
    assert snapshot(Path("back")) == snapshot(Path("new")) | kept


def test_missing_parents_are_made_and_go_again_after_a_failure(model):
    run("compress", model, "-o", "a/b/c.hansa")
    run("decompress", "a/b/c.hansa", "-o", "d/")
    assert Path("d/c").read_bytes() == model.read_bytes()
    refused("decompress", model, "-o", "e/f/g")
    assert not Path("e").exists()


def test_a_base_may_have_more_files_than_descriptors_and_a_dangling_link(here):
    for number in range(1200):
        put(
            f"base/{number}.safetensors",
            safetensors_bytes({f"t{number}": ("F32", [1024], weights(1024, np.float32, number).tobytes())}),
        )
    os.symlink("nowhere", "base/gone.safetensors")
    shutil.copy("base/999.safetensors", "new")
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))}
    run("compress", "new", "--base", "base", **limited)
    assert Path("new.hansa").stat().st_size < 1000
    assert (
        run("decompress", "new.hansa", "--base", "base", "-o", "-", **limited).stdout
        == Path("new").read_bytes()
    )


def test_a_pipe_waits_in_tmpdir(model):
    assert "TMPDIR" in refused("info", "-", input=model.read_bytes(), env={"TMPDIR": "missing"})
    assert b"first.weight" in run("info", "-", input=model.read_bytes(), env={"TMPDIR": "."}).stdout


def test_compressing_an_archive_again_is_remarked_on(model):
    run("compress", model)
    assert "archive already" in run("compress", f"{model}.hansa").stderr


def test_parallel_deltas_within_one_folder_can_all_be_restored(here):
    """The C tests try every order of two runs. This is the same with real processes."""
    base = bytearray(safetensors_bytes(two_tensors(2_000_000)))
    originals = {}
    for step in range(4):
        base[1000 * step + 500] ^= 1
        put(f"run/{step}.safetensors", originals.setdefault(f"run/{step}.safetensors", bytes(base)))
    commands = ([HANSA, "compress", name, "--base", "run", "--rm", "-qT1"] for name in originals)
    for process in [subprocess.Popen(command, stderr=subprocess.DEVNULL) for command in commands]:
        process.wait()
    for name, content in originals.items():
        if Path(name).exists():
            assert Path(name).read_bytes() == content
            assert not Path(f"{name}.hansa").exists()
        else:
            assert run("decompress", f"{name}.hansa", "--base", "run", "-o", "-").stdout == content


def three_steps():
    """2.pt is a delta of 1.pt, and 0.pt comes afterwards."""
    steps = [np.frombuffer(model_bytes(), np.uint8).copy() for _ in range(3)]
    for number, step in enumerate(steps):
        step[500 + 2 * number :: 1000] ^= 1
    for number in 1, 2:
        put(f"run/{number}.pt", steps[number].tobytes())
    run("compress", "run/2.pt", "--base", "run", "--rm")
    put("run/0.pt", steps[0].tobytes())
    return steps[2].tobytes()


def test_a_base_of_other_deltas_is_stored_whole(here):
    last = three_steps()
    assert "stored whole" in run("compress", "run/1.pt", "--base", "run", "--rm").stderr
    assert run("decompress", "run/2.pt.hansa", "--base", "run", "-o", "-").stdout == last


def test_a_delta_whose_base_became_a_delta_is_restored_after_it(here):
    last = three_steps()
    run("compress", "run/1.pt", "--base", "run/0.pt", "--rm")
    assert "base" in refused("decompress", "run/2.pt.hansa", "--base", "run")
    run("decompress", "run/1.pt.hansa", "--base", "run")
    assert run("decompress", "run/2.pt.hansa", "--base", "run", "-o", "-").stdout == last
