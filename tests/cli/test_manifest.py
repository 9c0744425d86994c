"""A compressed folder's manifest, and what `verify` vouches for."""

import json
import os
import shutil
from pathlib import Path
from urllib.parse import unquote_to_bytes

import pytest

from helpers import refused, run, snapshot, write_sharded_model
from reference_decoder import xxh3

FIRST, SECOND = (f"model-0000{number}-of-00002.safetensors" for number in (1, 2))
MANIFEST = Path("z/.hansa-manifest")


@pytest.fixture
def original(here):
    write_sharded_model("m")
    Path("m/state").mkdir()
    shutil.copy(f"m/{FIRST}", "m/state/optimizer.pt")
    run("compress", "m", "-o", "z")
    return snapshot(Path("m"))


def swap(first, second):
    os.rename(first, "aside")
    os.rename(second, first)
    os.rename("aside", second)


def test_it_is_as_the_format_says(original):
    odd = os.fsdecode(b'm/caf\xe9 "100%"\n.txt')
    Path(odd).write_text("odd")
    os.symlink("/outside", "m/link")
    run("compress", "m", "-o", "new")
    head, *lines = map(json.loads, Path("new/.hansa-manifest").read_text().splitlines())
    assert head == {"hansa_manifest": 1, "files": len(lines)}
    listed = set()
    for line in lines:
        (kind,) = line.keys() - {"size", "checksum"}
        name = os.fsdecode(unquote_to_bytes(line[kind]))
        content = b"/outside" if kind == "link" else Path("new", name).read_bytes()
        checksum = int.from_bytes(content[-16:-8], "little") if kind == "archive" else xxh3(content)
        assert (line["size"], line["checksum"]) == (len(content), f"{checksum:016x}")
        listed.add(name)
    files = {name for name, content in snapshot(Path("new")).items() if content}
    assert listed == files - {".hansa-manifest"} | {"link"}
    run("verify", "new")


@pytest.mark.parametrize(
    ("spoil", "name"),
    [
        (lambda: os.unlink(f"z/{SECOND}.hansa"), SECOND),
        (lambda: os.unlink("z/config.json"), "config.json"),
        (lambda: shutil.rmtree("z/state"), "state/optimizer.pt"),
        (lambda: Path("z/config.json").write_text('{"layers": 3}'), "config.json"),
        (lambda: swap(f"z/{FIRST}.hansa", f"z/{SECOND}.hansa"), FIRST),
        (lambda: shutil.copy(f"z/{SECOND}.hansa", "z/state/optimizer.pt.hansa"), "optimizer.pt"),
        (lambda: os.truncate(MANIFEST, 200), ".hansa-manifest"),
    ],
)
def test_verify_names_what_is_missing_changed_or_swapped(original, spoil, name):
    spoil()
    assert name in refused("verify", "z")
    assert run("verify", "z", expect=1).stdout.splitlines()[-1].startswith(b"z: FAILED, with ")
    report = json.loads(run("verify", "z", "--json", expect=1).stdout)
    assert not report["ok"]
    assert any(name in each["path"] for each in report["files"] if not each["ok"])


def test_extra_files_and_litter_are_no_fault(original):
    Path("z/notes.txt").write_text("mine")
    Path("z/.DS_Store").write_bytes(b"\0\0\0\1Bud1")
    Path(f"z/._{FIRST}.hansa").write_bytes(b"\0\5\x16\7" + bytes(100))
    report = json.loads(run("verify", "z", "--json").stdout)
    assert (report["ok"], report["unchecked"]) == (True, 1)
    run("decompress", "z", "-o", "back")
    assert snapshot(Path("back")).keys() - original.keys() == {"notes.txt", ".DS_Store", f"._{FIRST}.hansa"}


def test_decompress_gives_just_the_originals_and_says_what_differs(original):
    assert "warning" not in run("decompress", "z", "-o", "back").stderr
    assert snapshot(Path("back")) == original
    Path("z/config.json").write_text("{}")
    os.unlink("z/state/optimizer.pt.hansa")
    warnings = run("decompress", "z", "-o", "edited").stderr
    assert "config.json: warning" in warnings
    assert "optimizer.pt.hansa: warning: this is missing" in warnings
    del original["state/optimizer.pt"]
    assert snapshot(Path("edited")) == original | {"config.json": b"{}"}


def test_another_weight_file_stops_a_reader(original):
    swap(f"z/{FIRST}.hansa", f"z/{SECOND}.hansa")
    for command in ["decompress", "z", "-o", "out"], ["cast", "z", "--to", "f16", "-o", "out"]:
        assert f"{FIRST}.hansa: this is not the file" in refused(*command)
    assert "not the file" in refused("verify", f"z/{FIRST}.hansa")
    assert "not the file" in refused("decompress", f"z/{FIRST}.hansa", "-o", "out")
    assert not Path("out").exists()


def test_a_plain_file_cannot_stand_in_for_a_listed_archive(original):
    Path("z", FIRST).write_bytes(original[FIRST][:-2] + b"\1\1")
    assert "they differ" in refused("verify", "z")
    os.unlink(f"z/{FIRST}.hansa")
    for source in "z", f"z/{FIRST}":
        assert f"the manifest has '{FIRST}.hansa' in its place, which is missing" in refused(
            "cast", source, "--to", "f16", "-o", "o"
        )
    assert f"the manifest has '{FIRST}.hansa' in its place, which is missing" in refused(
        "decompress", "z", "-o", "out"
    )


@pytest.mark.parametrize("folder", ["m", "z"])
def test_compressing_again_hides_no_loss(original, folder):
    run("compress", "m", "-o", "m.hansa", "--rm")
    output = "m.hansa" if folder == "m" else "z"
    os.unlink(f"{output}/state/optimizer.pt.hansa")
    Path(output, "config.json").write_text('{"layers": 3}')
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "more.pt").write_bytes(original[FIRST])
    run("compress", folder, "-o", output, "--rm")
    report = json.loads(run("verify", output, "--json", expect=1).stdout)
    faults = {each["path"] for each in report["files"] if not each["ok"]}
    assert faults == {f"{output}/state/optimizer.pt.hansa", f"{output}/config.json"}


@pytest.mark.parametrize(
    "resave", [lambda text: text.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf".__add__, bytes.strip]
)
def test_a_manifest_survives_git_and_editors(original, resave):
    MANIFEST.write_bytes(resave(MANIFEST.read_bytes()))
    assert b"all 5 files are sound" in run("verify", "z").stdout


def test_a_name_in_a_manifest_chooses_no_path(original):
    Path("victim").write_text("mine")
    entry = {"file": "../victim", "size": 4, "checksum": f"{xxh3(b'mine'):016x}"}
    MANIFEST.write_text(json.dumps({"hansa_manifest": 1, "files": 1}) + "\n" + json.dumps(entry))
    run("compress", "-f", "m", "-o", "z")
    run("decompress", "--rm", "z", "-o", "back")
    assert Path("victim").read_text() == "mine"


def test_a_later_version_is_refused_by_name(original):
    MANIFEST.write_text('{"hansa_manifest": 2}\n')
    assert "version 2" in refused("decompress", "z", "-o", "back")


def test_the_commands_own_writes_keep_it_true(original):
    run("compress", "-f", "--best", f"m/{SECOND}", "-o", "z/state/optimizer.pt.hansa")
    run("verify", "z")
    run("decompress", "--rm", f"z/{FIRST}.hansa")
    assert b"all 5 files are sound" in run("verify", "z").stdout
    run("compress", "--rm", f"z/{FIRST}")
    assert b"all 5 files are sound" in run("verify", "z").stdout
    shutil.copy(f"z/{FIRST}.hansa", "z/state/optimizer.pt.hansa")
    assert "optimizer.pt" in refused("verify", "z")


@pytest.mark.parametrize(("folder", "suffix"), [("m", ""), ("z", ".hansa")])
def test_the_index_is_held_against_the_shards_without_a_manifest(original, folder, suffix):
    MANIFEST.unlink()
    run("verify", folder)
    swap(f"{folder}/{FIRST}{suffix}", f"{folder}/{SECOND}{suffix}")
    assert "says that this holds the tensor" in refused("verify", folder)
    os.unlink(f"{folder}/{SECOND}{suffix}")
    assert f"the shard '{SECOND}' that this index lists is missing" in refused("verify", folder)


def test_a_folder_of_compressed_folders_comes_back_as_it_was(original):
    Path("all").mkdir()
    for name in "m", "z":
        shutil.move(name, "all")
    before = snapshot(Path("all"))
    run("compress", "--rm", "all")
    run("verify", "all.hansa")
    run("decompress", "all.hansa")
    assert snapshot(Path("all")) == before
