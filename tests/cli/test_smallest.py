"""Deltas, duplicates, --best and other formats."""

import os
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import hansa
from helpers import info, refused, run, snapshot, stepped, uneven_weights, weights


def size(path):
    return os.path.getsize(path)


@pytest.fixture
def pair(here):
    old = {name: weights((500, 400), seed=seed) for seed, name in enumerate("abc")}
    new = {name: stepped(values, 0.02) for name, values in old.items()}
    for folder, tensors, first in ("old", old, "a"), ("new", new, "bc"):
        os.mkdir(folder)
        hansa.save_file({name: tensors[name] for name in first}, f"{folder}/1.safetensors")
        hansa.save_file(
            {name: tensors[name] for name in tensors if name not in first}, f"{folder}/2.safetensors"
        )
        Path(folder, "config.json").write_text("{}")


def test_a_folder_against_one_that_is_sharded_otherwise(pair):
    run("compress", "new", "--base", "old/")
    run("compress", "old", "--best", "--rm")
    report = info("new.hansa")
    assert report["stored_size"] < report["size"] * 0.02
    assert (report["base"]["name"], report["base"]["tensors"]) == ("old", 3)
    assert b"a delta against 'old'" in run("info", "new.hansa").stdout
    run("verify", "new.hansa", "--base", "old.hansa")
    run("decompress", "new.hansa", "--base", "old.hansa", "-o", "again", "--rm")
    assert snapshot(Path("again")) == snapshot(Path("new"))
    run("compress", "new", "--base", "old.hansa", "--rm")
    assert info("new.hansa")["base"]["fingerprint"] == report["base"]["fingerprint"]


def test_pipes_make_and_read_the_same_delta(pair):
    original = Path("new/1.safetensors").read_bytes()
    delta = run("compress", "-", "--base", "old", input=original).stdout
    assert delta == run("compress", "new/1.safetensors", "--base", "old", "-o", "-").stdout
    assert run("decompress", "-", "--base", "old", input=delta).stdout == original


def test_a_wrong_base_names_the_right_one(pair):
    run("compress", "new/1.safetensors", "--base", "old", "-o", "delta")
    needed = (
        f"needs the base 'old' (3 tensors, 1200000 bytes, fingerprint {info('delta')['base']['fingerprint']})"
    )
    for base, words in (
        ([], "--base"),
        (["--base", "new"], "other values"),
        (["--base", "old/1.safetensors"], "no tensor"),
    ):
        message = refused("decompress", "delta", "-o", "out", *base)
        assert needed in message
        assert words in message
    assert "tensor 'b'" in message
    assert not os.path.exists("out")
    assert "cannot open" in refused("compress", "new", "--base", "absent")


def test_the_base_is_never_lost(pair):
    run("compress", "new")
    before = snapshot(Path())
    for arguments in (
        ("compress", "old", "--rm"),
        ("compress", "new/1.safetensors", "-f", "-o", "old/1.safetensors"),
        ("decompress", "new.hansa", "-f", "-o", "old"),
    ):
        assert "belongs to the base" in refused(*arguments, "--base", "old")
    assert "belongs to the base" in refused(
        "compress", "old/1.safetensors", "--rm", "--base", "old/1.safetensors"
    )
    assert snapshot(Path()) == before


def test_an_input_is_no_part_of_the_folder_that_is_its_base(pair):
    os.rename("new", "old/new")
    run("compress", "old/new", "--base", "old", "-o", "delta", "--rm")
    run("verify", "delta", "--base", "old")


def test_a_file_is_never_a_delta_of_itself(pair):
    """Its owner deletes it next, as after any other compression."""
    originals = snapshot(Path("old")), snapshot(Path("new"))
    os.makedirs("run")
    os.rename("old", "run/first")
    assert "stored whole" in run("compress", "run/first", "--base", "run", "-o", "alone").stderr
    os.makedirs("both")
    run("compress", "run/first", "new", "--base", "run/first", "-o", "both")
    shutil.rmtree("run")
    assert "base" in info("both/new.hansa")
    for source, original in ("alone", originals[0]), ("both/first.hansa", originals[0]):
        run("decompress", source, "-o", f"{source}-back")
        assert snapshot(Path(f"{source}-back")) == original
    run("decompress", "both/new.hansa", "--base", "both/first.hansa", "-o", "back")
    assert snapshot(Path("back")) == originals[1]


def test_a_base_with_nothing_in_common_is_not_needed(pair):
    assert (
        "stored whole"
        in run("compress", "new/1.safetensors", "--base", "old/1.safetensors", "-o", "out").stderr
    )
    assert "base" not in info("out")
    run("verify", "out")


def test_a_file_of_unknown_format_is_matched_by_its_size(here):
    old = weights(500_000)
    Path("old.bin").write_bytes(b"odd" + old.tobytes())
    Path("new.bin").write_bytes(b"ODD" + stepped(old, 0.02).tobytes())
    run("compress", "new.bin", "--base", "old.bin", "--rm")
    assert info("new.bin.hansa")["stored_size"] < old.nbytes * 0.02
    run("decompress", "new.bin.hansa", "--base", "old.bin")
    assert Path("new.bin").read_bytes()[3:] == stepped(old, 0.02).tobytes()


@pytest.mark.parametrize("options", [[], ["--best"], ["--base", "old.safetensors"]])
def test_tied_tensors_are_stored_once(here, options):
    tied = uneven_weights((2500, 1000))
    almost = tied.copy()
    almost[-1, -1] = 3
    hansa.save_file({"b": stepped(tied, 0.5)}, "old.safetensors")
    hansa.save_file({"a": almost, "b": tied, "c": weights(9000), "d": tied}, "model.safetensors")
    original = Path("model.safetensors").read_bytes()
    archive = run("compress", "model.safetensors", "-o", "-", *options).stdout
    Path("archive").write_bytes(archive)
    assert info("archive")["tensors"][3]["stored_size"] < 1000
    base = options if "--base" in options else []
    assert run("decompress", "-", *base, input=archive).stdout == original
    assert run("decompress", "archive", "-o", "-", *base, env={"TMPDIR": "absent"}).stdout == original
    assert "TMPDIR" in refused("verify", "-", *base, input=archive, env={"TMPDIR": "absent"})
    assert hansa.load_file("archive", base="old.safetensors")["d"].tobytes() == tied.tobytes()


def test_tensors_that_only_look_alike_stay_apart(here):
    first = weights(500_000)
    second = first.copy()
    second[0] = 3
    hansa.save_file({"a": first, "b": second}, "model.hansa")
    assert size("model.hansa") < first.nbytes * 0.9
    assert hansa.load_file("model.hansa")["b"].tobytes() == second.tobytes()


@pytest.mark.parametrize("options", [[], ["--best"]])
def test_numbers_are_found_at_any_phase(here, options):
    types = [np.float32, ml_dtypes.bfloat16, np.float16, np.float64] * 3
    arrays = [weights(70_001, dtype, seed) for seed, dtype in enumerate(types)]
    pruned = np.where(np.random.default_rng(0).random(90_000) < 0.5, 0, weights(90_000, np.float32))
    arrays += [arrays[0] ** 2 / 1e4, arrays[1].astype(np.float32), pruned, np.arange(50_000)]
    text = Path(__file__).read_bytes()
    original = b"".join(text[: 5 * number + 1] + array.tobytes() for number, array in enumerate(arrays))
    archive = run("compress", "-", *options, input=original).stdout
    typed = sum(len(hansa.compress(array, best=bool(options))) for array in arrays)
    assert len(archive) < typed + len(original) * 0.01
    assert run("decompress", "-", input=archive).stdout == original


def test_text_is_not_taken_for_numbers(here):
    text = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.parent.rglob("*.py")))[
        :250_000
    ]
    archive = run("compress", "-", input=text).stdout
    assert (archive[16], archive[-24]) == (2, 1), "expected one zstd record"
