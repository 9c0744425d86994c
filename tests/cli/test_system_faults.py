"""Each system call or allocation of a run fails in turn, or brings a signal. Nothing is ever lost."""

import collections
import itertools
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from helpers import BUILD, HANSA, run, safetensors_bytes, snapshot, two_tensors, weights

CALLS = "/^(open|getdents|newfstatat|p?read|write|f(data)?sync|close|mkdir|rename|link|unlink|rmdir)"
MODEL = safetensors_bytes({"layer.weight": ("BF16", [50, 64], weights(3200).tobytes())})
FILES = {"model.safetensors": MODEL, "config.json": b"{}"}


def traced(arguments, *options):
    command = ["strace", "-qq", "-o", "../trace", *options, HANSA, *arguments, "-qT1"]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


@pytest.fixture
def work(here, monkeypatch):
    (here / "work").mkdir()
    monkeypatch.chdir("work")
    return here / "work"


def lay_out(files):
    for entry in os.scandir():
        (shutil.rmtree if entry.is_dir() else os.unlink)(entry)
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content)


def files_in(folder):
    return {name: content for name, content in snapshot(folder).items() if content is not False}


def check_outcome(result, before, after, left, place):
    named = {name: content for name, content in left.items() if ".hansa-partial-" not in name}
    assert named.items() >= after.items() or named == before, place
    assert result.returncode or left == after, place
    assert named == left or result.returncode == -signal.SIGKILL, place


def prepare(command, path):
    lay_out({f"folder/{name}": FILES[name] for name in FILES} if path == "folder" else {path: FILES[path]})
    if command == "decompress":
        run("compress", "--rm", path)
        return [command, "--rm", f"{path}.hansa"]
    return [command, path, *(["--to", "mxfp4", "-o", "out"] if command == "cast" else ["--rm"])]


@pytest.mark.parametrize("fault", ["error=EIO", "signal=INT", "signal=KILL"])
@pytest.mark.parametrize("command", ["compress", "decompress"])
@pytest.mark.parametrize("path", ["model.safetensors", "folder"])
def test_each_system_call(work, path, command, fault):
    if not shutil.which("strace") or traced(["--version"]).returncode:
        pytest.skip("strace is missing, or may not trace")
    arguments, before = prepare(command, path), files_in(work)
    assert traced(arguments, f"--trace={CALLS}").returncode == 0
    after = files_in(work)
    counts = collections.Counter(re.findall(r"^(\w+)\(", Path("../trace").read_text(), re.M))
    assert counts.keys() >= {"write", "fsync", "pread64"}
    for call, number in [(name, i + 1) for name, count in counts.items() for i in range(count)]:
        lay_out(before)
        result = traced(arguments, f"--inject={call}:{fault}:when={number}")
        check_outcome(result, before, after, files_in(work), (call, number, result.stderr))
        if fault.startswith("error") and re.match("write|fsync|mkdir|getdents", call):
            assert result.returncode == 1, (call, number)
            assert "Input/output error" in result.stderr


@pytest.mark.parametrize("command", ["compress", "decompress", "cast"])
def test_each_allocation(work, command):
    arguments, before = prepare(command, "folder"), files_in(work)
    run(*arguments)
    after = files_in(work)
    for number in itertools.count(1):
        lay_out(before)
        fault = {
            "LD_PRELOAD": BUILD / "tests/c/libfailing_malloc.so",
            "HANSA_TEST_FAILING_ALLOCATION": str(number),
        }
        result = subprocess.run(
            [HANSA, *arguments, "-T1"], capture_output=True, text=True, env=fault, timeout=60
        )
        if "[failed]" not in result.stderr:
            break
        assert result.returncode == 0 or (result.returncode == 1 and "memory" in result.stderr), (
            number,
            result.stderr,
        )
        check_outcome(result, before, after, files_in(work), (number, result.stderr))
    assert number > 50


def test_an_input_that_shrinks_is_an_error(work):
    Path("model").write_bytes(safetensors_bytes(two_tensors(2_000_000)))
    Path("archive").write_bytes(run("compress", "model", "-o", "-").stdout)
    for command, name in ("compress", "model"), ("decompress", "archive"):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen([HANSA, command, name, "-o", "-", "-T1"], **pipes) as process:
            # It has now begun, and cannot finish until the pipe is emptied.
            process.stdout.read(1)
            os.truncate(name, 3_000_000)
            message = process.communicate()[1]
        assert process.returncode == 1
        assert b"shrank" in message
