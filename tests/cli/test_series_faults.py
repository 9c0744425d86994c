"""A series is killed at each of its system calls, or meets a file system that lacks something."""

import collections
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import hansa
from helpers import HANSA, snapshot
from training_runs import depths, room_of, write_run

# A kill before any other call leaves the same as one before the next of these.
CHANGING_CALLS = "/^(open|write|f(data)?sync|mkdir|rename|link|unlink|rmdir|f?ch(mod|own)|utimens|flock)"


def traced(*options, command=("series", "run")):
    arguments = ["strace", "-qq", "-o", "trace", *options, HANSA, *command, "-T1"]
    return subprocess.run(arguments, capture_output=True, text=True, timeout=60)


@pytest.fixture(autouse=True)
def may_trace(here):
    if not shutil.which("strace") or traced(command=["--version"]).returncode:
        pytest.skip("strace is missing, or may not trace")


def reset():
    shutil.rmtree("run", ignore_errors=True)
    subprocess.run(["cp", "-a", "start", "run"], check=True)


def each_call(*options, command=("series", "run")):
    reset()
    assert traced(f"--trace={CHANGING_CALLS}", *options, command=command).returncode == 0
    counts = collections.Counter()
    for call, rest in re.findall(r"^(\w+)\((.*)", Path("trace").read_text(), re.M):
        counts[call] += 1
        if not call.startswith("open") or "O_CREAT" in rest:
            yield call, counts[call]


def content_of(folder):
    """What it restores to. A plain checkpoint has no archive at all, and a stored one no plain weights."""
    if not (folder / ".hansa-manifest").exists():
        return snapshot(folder)
    shutil.rmtree("restored", ignore_errors=True)
    assert not (folder / "model.safetensors").exists()
    return snapshot(hansa.decompress_path(folder, "restored"))


def prepare():
    """One checkpoint has been deleted, two need it, and one is still to be stored."""
    saved = write_run("start", 5, (48, 160))
    os.rename("start/checkpoint-50", "later")
    hansa.series("start")
    os.rename("later", "start/checkpoint-50")
    shutil.rmtree("start/checkpoint-10")
    del saved["checkpoint-10"]
    return saved


def assert_whole(saved, place):
    for name, files in saved.items():
        assert content_of(Path("run", name)) == files, (name, place)


@pytest.mark.parametrize("fault", ["signal=KILL", "error=EIO"])
def test_each_system_call(fault):
    saved = prepare()
    calls = list(each_call())
    assert len(calls) > 100
    room = room_of("run")
    for call, number in calls:
        reset()
        result = traced(f"--inject={call}:{fault}:when={number}")
        assert_whole(saved, (call, number, result.stderr))
        hansa.series("run")
        assert_whole(saved, (call, number))
        assert (sorted(os.listdir("run")), room_of("run")) == (sorted(saved), room), (call, number)


def test_a_kill_at_each_rename_where_folders_cannot_swap():
    saved = prepare()
    no_swapping = "--inject=renameat2:error=EINVAL"
    renames = [each for each in each_call(no_swapping) if each[0] in ("rename", "renameat")]
    assert len(renames) > 6
    for call, number in renames:
        reset()
        traced(no_swapping, f"--inject={call}:signal=KILL:when={number}")
        hansa.series("run")
        assert_whole(saved, number)


def test_without_hard_links_or_locks_checkpoints_are_whole():
    saved = write_run("run", 3)
    result = traced("--inject=linkat:error=EPERM", "--inject=flock:error=ENOLCK")
    assert result.returncode == 0
    assert "stored whole" in result.stderr
    assert depths("run") == [0, 0, None]
    assert_whole(saved, "")


def test_compressing_in_place_never_leaves_weights_without_their_state():
    write_run("start", 1)
    os.rename("start/checkpoint-10/model.safetensors", "start/checkpoint-10/pytorch_model.bin")
    command = "compress", "--rm", "run/checkpoint-10"
    for call, number in [each for each in each_call(command=command) if each[0].startswith("rename")]:
        reset()
        traced(f"--inject={call}:signal=KILL:when={number}", command=command)
        left = os.listdir("run/checkpoint-10")
        assert "optimizer.pt" in left or "pytorch_model.bin" not in left, (call, number)
