import os
import stat
import subprocess
from pathlib import Path

import pytest

from helpers import HANSA, refused, run, safetensors_bytes, snapshot, two_tensors

ARCHIVE = Path("model.safetensors.hansa")


def test_a_round_trip_keeps_bytes_permissions_and_time(model):
    original = model.read_bytes()
    model.chmod(0o640)
    os.utime(model, ns=(1, 1_234_567_890_123))
    assert "66." in run("compress", model).stderr
    assert model.read_bytes() == original
    model.unlink()
    assert b"OK" in run("verify", ARCHIVE).stdout
    run("decompress", ARCHIVE)
    assert model.read_bytes() == original
    assert (stat.S_IMODE(model.stat().st_mode), model.stat().st_mtime_ns) == (0o640, 1_234_567_890_123)
    assert sorted(os.listdir()) == [model.name, ARCHIVE.name]


def test_quiet_says_nothing(model):
    for result in run("compress", "-q", model), run("verify", "-q", ARCHIVE):
        assert (result.stdout, result.stderr) == (b"", "")


def test_the_archive_is_the_same_by_every_route(model):
    model.write_bytes(safetensors_bytes(two_tensors(1_500_000)))
    archive = run("compress", "-", input=model.read_bytes()).stdout
    for threads, isa in (1, "scalar"), (1, "avx2"), (5, "avx512"):
        environment = {**os.environ, "HANSA_ISA": isa}
        assert run("compress", model, "-o", "-", "-T", threads, env=environment).stdout == archive
        assert (
            run("decompress", "-", "-T", threads, input=archive, env=environment).stdout == model.read_bytes()
        )
    assert b"(scalar)" in run("--version", env={**os.environ, "HANSA_ISA": "scalar"}).stdout


@pytest.mark.parametrize("content", [b"", b"x", b"some text\n" * 100_000, bytes(700_000)], ids=len)
def test_any_other_file_is_taken_as_bytes(here, content):
    Path("file").write_bytes(content)
    run("compress", "file")
    assert Path("file.hansa").stat().st_size < 200 + len(content) / 100
    assert run("decompress", "file.hansa", "-o", "-").stdout == content


def test_nothing_is_replaced_without_force(model):
    ARCHIVE.write_bytes(b"precious")
    assert "use -f" in refused("compress", model)
    assert ARCHIVE.read_bytes() == b"precious"
    run("compress", "-f", model)
    run("verify", ARCHIVE)


def test_the_input_is_never_the_output(model, here):
    os.link(model, "hard")
    os.symlink(model, "soft")
    before = snapshot(here)
    for out in model, "hard", "soft":
        assert "same file" in refused("compress", "-f", "--rm", model, "-o", out)
    with model.open("ab") as appended:
        assert "same file" in refused("compress", model, "-o", "-", stdout=appended)
    assert snapshot(here) == before


def test_inputs_cannot_overwrite_each_other(model, here):
    for folder in "other", "out":
        Path(folder).mkdir()
    (Path("other") / model).write_bytes(b"another")
    ARCHIVE.write_bytes(b"a third")
    before = snapshot(here)
    assert "two inputs" in refused("compress", "-f", "--rm", model, "other" / model, "-o", "out")
    assert "both an input and an output" in refused("compress", "-f", "--rm", model, ARCHIVE)
    assert "lies inside" in refused("compress", "-f", "--rm", "other", "other" / model)
    assert snapshot(here) == before


def test_one_failure_does_not_stop_the_others(model):
    Path("out").mkdir()
    assert "missing: cannot open" in refused("compress", "missing", model, "-o", "out")
    run("verify", "out" / ARCHIVE)


def test_rm_leaves_only_the_output(model):
    original = model.read_bytes()
    run("compress", "--rm", model)
    assert os.listdir() == [ARCHIVE.name]
    run("decompress", "--rm", ARCHIVE)
    assert os.listdir() == [model.name]
    assert model.read_bytes() == original


def test_rm_keeps_the_input_when_the_output_cannot_be_read_back(model):
    assert "regular file" in refused("compress", "--rm", model, "-o", os.devnull)
    assert model.exists()
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)


def test_what_a_link_points_to_is_never_altered(model):
    original = model.read_bytes()
    blob = model.rename("blob")
    model.symlink_to(blob)
    run("compress", model)
    Path("other blob").write_bytes(b"older weights")
    Path("older").symlink_to("other blob")
    run("decompress", "-f", ARCHIVE, "-o", "older")
    assert Path("other blob").read_bytes() == b"older weights"
    assert "only the link" in run("compress", "-f", "--rm", model).stderr
    assert not model.is_symlink()
    assert blob.read_bytes() == Path("older").read_bytes() == original


def test_a_closed_standard_error_is_not_reused_for_the_output(here):
    invalid = safetensors_bytes(two_tensors(), lambda text: text.replace(b"shape", b"shapes"))
    subprocess.run(
        [HANSA, "compress", "-", "-o", "out"], input=invalid, preexec_fn=lambda: os.close(2), check=True
    )
    assert run("decompress", "out", "-o", "-").stdout == invalid


def test_decompress_needs_an_archive_and_a_name(model):
    assert "name the output with -o" in refused("decompress", model)
    assert "not a Hansa archive" in refused("decompress", model, "-o", "out")
    assert os.listdir() == [model.name]
