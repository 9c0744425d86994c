"""The command for Windows, under Wine, against the one for Linux. scripts/check-windows runs this.

The tests themselves run on Linux, and so can make the names and collisions that Windows cannot.
"""

import json
import os
import pty
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from helpers import ROOT, run, safetensors_bytes, snapshot, two_tensors, uneven_weights, write_sharded_model

COMMAND = [os.environ["HANSA_WINE"], os.environ["HANSA_EXE"]]
GOLDEN = ROOT / "tests/golden"
BAD_NAME = "Windows does not allow this name"

pytestmark = pytest.mark.usefixtures("here")


def windows(*arguments, expect=0, **options):
    options.setdefault("input", b"")
    result = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, timeout=120, **options)
    result.stderr = result.stderr.decode()
    assert result.returncode == expect, result.stderr
    return result


def refused(*arguments):
    """The run must fail, and change nothing."""
    before = snapshot(Path())
    message = windows(*arguments, expect=1).stderr
    assert snapshot(Path()) == before
    return message


def put(path, seed=0, count=5000):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(safetensors_bytes(two_tensors(count, seed)))
    return Path(path).read_bytes()


def put_matrices(path):
    matrix = ("BF16", [512, 1024], uneven_weights((512, 1024)).tobytes())
    Path(path).write_bytes(safetensors_bytes({"layers.0.up.weight": matrix, "layers.10.up.weight": matrix}))


@pytest.mark.parametrize("isa", [pytest.param("scalar", id="slow_scalar"), "avx2", "avx512"])
def test_archives_are_the_same_as_on_linux(isa):
    """Each ISA is a cap, so a CPU without it repeats the one before."""
    run("decompress", *sorted(GOLDEN.glob("archives/*")), "--base", GOLDEN / "base", "-o", "m/")
    put_matrices("m/large.safetensors")
    names = sorted(Path("m").iterdir())
    for number, options in enumerate([[], ["--best"], ["--base", GOLDEN / "base"]]):
        run("compress", "--raw", *names, *options, "-o", f"linux/{number}/")
        windows("compress", "--raw", *names, *options, "-o", f"windows\\{number}\\", env=capped(isa))
    assert len(snapshot(Path("linux"))) > 120
    assert snapshot(Path("windows")) == snapshot(Path("linux"))
    windows(
        "decompress", GOLDEN / "archives/*.HANSA", "--base", GOLDEN / "base", "-o", "back/", env=capped(isa)
    )
    Path("m/large.safetensors").unlink()
    assert snapshot(Path("back")) == snapshot(Path("m"))


def rounded(report):
    """Decibels come from the C library's logarithm, whose last digit differs."""
    return json.loads(report, parse_float=lambda text: f"{float(text):.9g}")


def capped(isa):
    return {**os.environ, "HANSA_ISA": isa}


@pytest.mark.parametrize("target", ["float16", "mxfp4", "nvfp4", "e4m3fn --scale=block", "hifloat8"])
def test_casts_are_the_same_as_on_linux(target):
    put_matrices("in.safetensors")
    options = [
        "cast",
        "in.safetensors",
        "--json",
        "--keep",
        r"\.[[:digit:]]{2}\.(up|down)",
        "--to",
        *target.split(),
    ]
    report = rounded(run(*options, "-o", "out.safetensors").stdout)
    Path("out.safetensors").rename("linux")
    assert rounded(windows(*options, "-o", "out.safetensors").stdout) == report
    assert Path("out.safetensors").read_bytes() == Path("linux").read_bytes()


def test_a_shared_folder_is_the_same_as_on_linux_and_goes_there_and_back():
    write_sharded_model("m")
    put("m/sub/copy-9.safetensors")
    put("m/sub/copy-10.safetensors")
    before = snapshot(Path("m"))
    run("compress", "m", "--share", "-o", "linux")
    windows("compress", ".\\m\\", "--share", "--rm")
    assert snapshot(Path("m.hansa")) == snapshot(Path("linux"))
    assert b"are sound" in windows("verify", "M.HANSA").stdout
    windows("decompress", "m.hansa", "--rm")
    assert snapshot(Path("m")) == before
    assert sorted(os.listdir()) == ["linux", "m"]


def test_a_delta_replaces_its_input_and_leaves_its_base_untouched():
    original = put("tuned")
    put("base")
    before = os.stat("base").st_ctime_ns
    windows("compress", "tuned", "--base", "base", "--rm")
    windows("decompress", "tuned.hansa", "--base", "base", "--rm")
    assert snapshot(Path()) == {"base": original, "tuned": original}
    assert os.stat("base").st_ctime_ns == before


def test_a_lender_is_kept_however_its_name_is_spelled():
    put("m/a.safetensors")
    put("m/b.safetensors")
    windows("compress", "m", "--share", "--rm", "-o", "z")
    put("other.safetensors", seed=7)
    for name in "z\\a.safetensors.hansa", "Z\\A.SAFETENSORS.hansa", "z/a.safetensors.HANSA":
        assert "b.safetensors.hansa" in refused("compress", "other.safetensors", "-f", "-o", name)
        assert "b.safetensors.hansa" in refused("decompress", name, "--rm", "-o", "restored")


@pytest.mark.parametrize(
    ("old", "new"), [("UNet/model.bin", "unet/model.safetensors"), ("readme.md", "README.md")]
)
def test_a_folder_is_not_merged_with_one_that_spells_a_name_otherwise(old, new):
    for path in Path("out", old), Path("m", new):
        path.parent.mkdir(parents=True)
        path.write_bytes(b"text" if path.suffix == ".md" else safetensors_bytes(two_tensors(5000)))
    put("m/model.safetensors")
    assert "takes for the same name" in refused("compress", "m", "-f", "-o", "out")


def test_repeats_that_lie_apart_come_through_a_pipe():
    tensors = {each: uneven_weights((512, 1024)) * ord(each) for each in "ABC"}
    ordered = {
        str(i): ("BF16", [512, 1024], tensors[each].astype("bfloat16").tobytes())
        for i, each in enumerate("ABACBC")
    }
    Path("m.safetensors").write_bytes(safetensors_bytes(ordered))
    run("compress", "m.safetensors")
    restored = windows("decompress", "-", input=Path("m.safetensors.hansa").read_bytes()).stdout
    assert restored == Path("m.safetensors").read_bytes()


def test_a_series_is_the_same_as_on_linux():
    for step in 1, 2, 3:
        put(f"linux/step-{step}/model.safetensors")
    shutil.copytree("linux", "windows")
    before = snapshot(Path("linux/step-3"))
    run("series", "linux", "--all")
    windows("series", "windows", "--all")
    assert Path("windows/step-3/.hansa-bases").is_dir()
    assert snapshot(Path("windows")) == snapshot(Path("linux"))
    shutil.rmtree("windows/step-1")
    windows("decompress", "windows\\step-3", "-o", "back")
    assert snapshot(Path("back")) == before


def test_unicode_and_long_paths():
    folder = Path("模型 é😀", *["long" * 20] * 8)
    original = put(folder / "вес.safetensors")
    spelled = "Z:" + str(folder.resolve()).replace("/", "\\")
    message = windows("compress", spelled, "--rm", "-o", "\\\\?\\" + spelled + "\\..\\z").stderr
    assert "模型 é😀" in message
    assert "\\" not in message
    assert not folder.exists()
    windows("decompress", folder.parent / "z/вес.safetensors.hansa", "-o", "Z:ü")
    assert Path("ü").read_bytes() == original


def test_pipes_are_binary():
    original = put("model", count=300_000) + b"\r\n\n\x1a\r"
    archive = windows("compress", "--raw", "-", input=original).stdout
    assert archive == run("compress", "--raw", "-", input=original).stdout
    assert windows("decompress", "-", input=archive).stdout == original
    Path("model.hansa").write_bytes(run("compress", "model", "-o", "-").stdout)
    archive = Path("model.hansa").read_bytes()
    assert (
        windows("info", "-", "--json", input=archive).stdout
        == run("info", "-", "--json", input=archive).stdout
    )
    windows("compress", "model", "-o", "NUL")
    assert sorted(os.listdir()) == ["model", "model.hansa"]


def test_slow_a_file_beyond_4_gib():
    size = (4 << 30) + 12345
    with open("large", "wb") as file:
        file.seek(size - 3)
        file.write(b"end")
    run("compress", "--raw", "large", "-o", "linux")
    windows("compress", "--raw", "large")
    assert Path("large.hansa").read_bytes() == Path("linux").read_bytes()
    assert str(size).encode() in windows("info", "large.hansa", "--json").stdout


def test_a_read_only_file_keeps_its_mark_and_time_and_can_be_removed():
    original = put("m/model.safetensors")
    os.chmod("m/model.safetensors", 0o444)
    os.utime("m/model.safetensors", (1e9, 1e9))
    windows("compress", "m", "--rm")
    windows("decompress", "m.hansa", "--rm")
    assert snapshot(Path()) == {"m": False, "m/model.safetensors": original}
    facts = os.stat("m/model.safetensors")
    assert (facts.st_mode & 0o222, facts.st_mtime) == (0, 1e9)


def test_a_model_replaces_another():
    write_sharded_model("old")
    put("new/model.safetensors")
    windows("compress", "old", "-o", "z")
    windows("compress", "new", "-f", "-o", "z")
    assert (
        {"model.safetensors.hansa", ".hansa-manifest"}
        <= set(os.listdir("z"))
        <= {*("model.safetensors.hansa", ".hansa-manifest", "config.json")}
    )


@pytest.mark.parametrize("name", ["aux.json", "NUL", "com1/a", "a.", "a ", "a:b", "..\\out", "a?"])
def test_a_folder_with_a_name_that_windows_lacks_is_refused_whole(name):
    put("m/model.safetensors")
    Path("m", name).parent.mkdir(exist_ok=True)
    Path("m", name).write_text("text")
    run("compress", "m", "--rm", "-o", "z")
    message = refused("decompress", "z", "--rm", "-o", "back")
    # Wine leaves some such names out of a folder's list, and the manifest then misses them.
    assert BAD_NAME in message or "missing" in message


@pytest.mark.parametrize("name", ["..\\secret.safetensors", "Z:secret.safetensors", "CON"])
def test_an_index_cannot_lead_out_of_its_folder(name):
    put("secret.safetensors")
    put("m/model.safetensors")
    Path("m/model.safetensors.index.json").write_text(json.dumps({"weight_map": {"first.weight": name}}))
    assert BAD_NAME in refused("cast", "m", "--to", "float16", "-o", "out")


def test_an_archive_cannot_borrow_from_outside_its_folder():
    put("m/..\\a.safetensors")
    original = put("m/b.safetensors")
    run("compress", "m", "--share", "-o", "z")
    assert run("decompress", "z/b.safetensors.hansa", "-o", "-").stdout == original
    Path("z/..\\a.safetensors.hansa").rename("a.safetensors.hansa")
    assert BAD_NAME in refused("decompress", "z/b.safetensors.hansa", "-o", "out")


def test_names_that_differ_only_in_case_never_replace_each_other():
    put("m/Model.safetensors")
    second = put("m/model.safetensors", seed=5)
    run("compress", "m", "-o", "z")
    assert "two files" in refused("decompress", "z", "--rm", "-o", "back")

    Path("n").mkdir()
    Path("m/model.safetensors").rename("n/model.safetensors")
    first = Path("m/Model.safetensors").read_bytes()
    paths = "m/Model.safetensors", "n/model.safetensors"
    assert "two inputs" in windows("compress", *paths, "-f", "--rm", "-o", "out/", expect=1).stderr
    assert run("decompress", "out/Model.safetensors.hansa", "-o", "-").stdout == first
    assert Path("n/model.safetensors").read_bytes() == second


def wait_for_staging():
    deadline = time.monotonic() + 60
    while not any(
        path.is_file() for path in [*Path().rglob(".hansa-partial-*"), *Path().rglob(".hansa-p*/*")]
    ):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("source", ["m", "-"])
def test_ctrl_c_leaves_nothing(source):
    """Wine turns SIGINT into Ctrl-C. The pipe never ends, and the file takes minutes."""
    put("m/model.safetensors")
    with open("m/large.bin", "wb") as file:
        file.truncate(1 << 40)
    with subprocess.Popen(
        [*COMMAND, "compress", "--raw", source, "-o", "new\\z" if source == "m" else "z"],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_for_staging()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) != 0
        finally:
            process.kill()
    assert os.listdir() == ["m"]


def test_an_archive_is_not_written_to_the_console():
    put("model.safetensors")
    leader, follower = pty.openpty()
    with os.fdopen(leader, "rb", 0), os.fdopen(follower, "wb", 0) as terminal:
        command = [*COMMAND, "compress", "model.safetensors", "-o", "-"]
        done = subprocess.run(command, stdin=terminal, stdout=terminal, stderr=subprocess.PIPE, timeout=60)
    assert done.returncode == 1
    assert b"terminal" in done.stderr


def test_the_mount_says_that_it_needs_linux():
    put("m/model.safetensors")
    assert "only on Linux" in refused("mount", "m", "shown")
