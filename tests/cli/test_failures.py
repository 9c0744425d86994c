"""Damage, full disks and signals: the input stays, and nothing appears under the final name."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from helpers import HANSA, refused, run, safetensors_bytes, snapshot, two_tensors


@pytest.mark.parametrize(
    ("place", "words"), [(0.3, "tensor 'first.weight'"), (0.9, "tensor 'second.weight'")]
)
def test_damage_and_cuts_name_the_tensor(model, place, words):
    archive = run("compress", model, "-o", "-").stdout
    at = int(len(archive) * place)
    for cause, bad in (
        ("damaged", archive[:at] + bytes([archive[at] ^ 1]) + archive[at + 1 :]),
        ("cut short", archive[:at]),
    ):
        Path("bad.hansa").write_bytes(bad)
        piped = run("decompress", "-", input=bad, expect=1)
        assert model.read_bytes().startswith(piped.stdout)
        for message in (
            refused("verify", "bad.hansa"),
            refused("decompress", "--rm", "bad.hansa"),
            piped.stderr,
        ):
            assert words in message
            assert cause in message
        assert sorted(os.listdir()) == ["bad.hansa", model.name]


@pytest.mark.parametrize("path", ["folder", "folder/model.safetensors"])
def test_a_full_disk_loses_nothing(model, here, path):
    os.renames(model, "folder" / model)
    before = snapshot(here)
    message = refused(
        "compress",
        "--rm",
        path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)),
    )
    assert "model.safetensors.hansa: cannot write" in message
    assert snapshot(here) == before


def test_a_full_standard_output_is_a_failure(model):
    with open("/dev/full", "wb") as full:
        assert "No space" in refused("compress", model, "-o", "-", stdout=full)
        assert "No space" in refused("info", model, stdout=full)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_nothing_under_the_final_name(here, number):
    def allow_signals():
        for ignorable in signal.SIGINT, signal.SIGHUP:
            signal.signal(ignorable, signal.SIG_DFL)

    command = [HANSA, "compress", "-", "-o", "out.hansa"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, preexec_fn=allow_signals) as process:
        process.stdin.write(safetensors_bytes(two_tensors())[:700_000])
        process.stdin.flush()
        deadline = time.monotonic() + 60
        while not any(path.stat().st_size > 100_000 for path in here.iterdir()):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        process.send_signal(number)
        assert process.wait() == -number
    left = os.listdir()
    assert "out.hansa" not in left
    assert len(left) == (number == signal.SIGKILL)
