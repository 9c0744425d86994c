import os
import stat
from pathlib import Path

import pytest

from helpers import info, refused, run, safetensors_bytes, snapshot, two_tensors

WEIGHT_FILES = [
    "a.safetensors",
    "a.sft",
    "a.bin",
    "a.pt",
    "a.pth",
    "a.ckpt",
    "a.npy",
    "sub/a.onnx",
    "sub/A.GGUF",
]


@pytest.fixture
def folder(here):
    root = Path("model")
    for name in "sub", "empty":
        (root / name).mkdir(parents=True)
    for seed, name in enumerate(WEIGHT_FILES):
        (root / name).write_bytes(safetensors_bytes(two_tensors(5000, seed)))
    (root / "config.json").write_text('{"layers": 2}')
    (root / "sub/.hidden").write_text("<html>not a weight file, so not a failed download</html>")
    return root


def test_a_folder_gives_a_folder(folder):
    original = snapshot(folder)
    (folder / "sub").chmod(0o750)
    run("compress", "--rm", f"{folder}/")
    assert os.listdir() == ["model.hansa"]
    stored = snapshot(Path("model.hansa"))
    assert set(stored) == {
        ".hansa-manifest",
        *(name + ".hansa" * (name in WEIGHT_FILES) for name in original),
    }
    assert stored["config.json"] == original["config.json"]
    assert run("verify", "model.hansa").stdout.count(b": OK") == len(WEIGHT_FILES)
    report = info("model.hansa")
    assert (len(report["files"]), report["types"]["bfloat16"]["tensors"]) == (9, 18)
    run("decompress", "--rm", "model.hansa")
    assert os.listdir() == ["model"]
    assert snapshot(folder) == original
    assert stat.S_IMODE((folder / "sub").stat().st_mode) == 0o750


def test_a_folder_of_links_is_read_through_them_and_only_links_are_removed(folder):
    original = snapshot(folder)
    Path("snapshot").mkdir()
    for name in os.listdir(folder):
        Path("snapshot", name).symlink_to(f"../model/{name}")
    assert "links were removed" in run("compress", "--rm", "snapshot").stderr
    assert snapshot(folder) == original
    run("decompress", "snapshot.hansa")
    assert snapshot(Path("snapshot")) == original


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda: Path("model/sub/b.bin.hansa").touch(), "'sub/b.bin.hansa', which is named like an archive"),
        (lambda: os.truncate("model/sub/a.onnx", 9000), "sub/a.onnx: this safetensors file is truncated"),
        (lambda: os.symlink("nowhere", "model/link"), "points to nothing"),
        (lambda: os.symlink("..", "model/sub/loop"), "leads back"),
        (lambda: os.mkfifo("model/pipe"), "neither a file nor a folder"),
    ],
)
def test_a_refused_folder_is_left_whole_and_gives_no_output(folder, spoil, words):
    spoil()
    assert words in refused("compress", "--rm", folder)
    assert os.listdir() == ["model"]
    assert all((folder / name).exists() for name in WEIGHT_FILES)


def test_output_and_input_must_be_apart(folder, here):
    before = snapshot(here)
    assert "inside the input" in refused("compress", "-f", folder, "-o", "model/sub/out")
    assert "inside the input" in refused("compress", "-f", folder, "-o", folder)
    assert "inside the output" in refused("compress", "-f", "model/sub", "-o", folder)
    assert snapshot(here) == before


def test_force_replaces_files_in_a_folder_and_keeps_the_others(folder):
    Path("out").mkdir()
    run("compress", folder, "-o", "out")
    fresh = snapshot(Path("out"))
    Path("out/config.json").write_text("stale")
    Path("out/older.bin.hansa").write_text("mine")
    assert "-f" in refused("compress", folder, "-o", "out")
    assert "older.bin.hansa: warning" in run("compress", "-f", folder, "-o", "out").stderr
    assert snapshot(Path("out")) == {**fresh, "older.bin.hansa": b"mine"}


def test_two_files_cannot_be_restored_to_one_name(folder):
    run("compress", folder, "-o", "out")
    Path("out/a.bin").write_text("another")
    assert "is here too, 'out/a.bin', and they differ" in refused("decompress", "out", "-o", "back")
    assert not Path("back").exists()


def test_verify_fails_for_one_bad_archive_or_for_none(folder):
    assert "holds no archive" in refused("verify", folder)
    run("compress", folder)
    os.truncate("model.hansa/a.pt.hansa", 5000)
    assert "a.pt.hansa" in refused("verify", "model.hansa")


def test_what_a_killed_run_left_is_not_taken_along(folder):
    (folder / ".hansa-partial-abc123").write_text("half an archive")
    assert "unfinished" in run("compress", folder).stderr
    assert not list(Path("model.hansa").glob(".hansa-partial-*"))
