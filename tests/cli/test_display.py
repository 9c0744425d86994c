"""What the command shows: info, and the progress bar."""

import contextlib
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios

from helpers import HANSA, info, refused, run, safetensors_bytes, two_tensors


def on_terminal(*arguments, expect=0):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    output = b""
    with subprocess.Popen([HANSA, *arguments], stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):
            while data := os.read(ours, 65536):
                output += data
    os.close(ours)
    assert process.returncode == expect
    return output.decode()


def test_info_lists_tensors_and_totals(model):
    run("compress", model, "-o", "out")
    text = run("info", "out").stdout.decode()
    assert re.search(r"^second\.weight +bfloat16 +\[200000\] +400\.0 kB +26\d\.\d kB +6\d\.\d%$", text, re.M)
    assert re.search(r"^bfloat16 +2 +800\.0 kB +52\d\.\d kB", text, re.M)

    report = info("out")
    assert (report["archive"], report["size"]) == (True, model.stat().st_size)
    assert report["stored_size"] == os.path.getsize("out")
    stored = sum(tensor["stored_size"] for tensor in report["tensors"])
    assert report["types"] == {"bfloat16": {"tensors": 2, "size": 800_000, "stored_size": stored}}
    assert 0 < report["stored_size"] - stored < 400


def test_info_reads_a_pipe(model):
    assert json.loads(run("info", "-", "--json", input=model.read_bytes()).stdout) == {
        **info(model),
        "path": "-",
    }


def test_control_characters_never_come_out_raw(here):
    name = "a\x1b[2J\n\x9b\u202e\x7f"
    _, shape, data = two_tensors()["first.weight"]
    path = here / os.fsdecode(b"m\x1b\xff")
    path.write_bytes(safetensors_bytes({name: (name, shape, data)}))
    shown = run("compress", path).stderr + run("info", path).stdout.decode()
    shown += run("info", path, "--json").stdout.decode()
    os.truncate(f"{path}.hansa", 100_000)
    shown += refused("verify", f"{path}.hansa")
    assert "tensor 'a\\x1b[2J\\x0a\\xc2\\x9b\\xe2\\x80\\xae\\x7f'" in shown
    assert shown.replace("\n", "").isprintable()
    assert info(path)["tensors"][0]["name"] == name


def test_info_fits_a_terminal(model):
    model.write_bytes(
        safetensors_bytes({"long." * 20 + name: tensor for name, tensor in two_tensors().items()})
    )
    lines = on_terminal("info", model).splitlines()
    assert max(map(len, lines)) <= 80
    assert re.match(r"\.\.\..*first\.weight ", lines[1])


def test_the_progress_bar_shows_only_on_a_terminal(model):
    assert re.search(r"\[=* *\] +\d+% .* of 800\.2 kB .*B/s +\d+:\d\d left", on_terminal("compress", model))
    assert on_terminal("compress", "-qf", model) == ""
    assert "\r" not in run("compress", "-f", model).stderr


def test_an_archive_does_not_go_to_or_come_from_a_terminal(model):
    assert "terminal" in on_terminal("compress", model, "-o", "-", expect=1)
    assert "terminal" in on_terminal("decompress", "-", expect=1)
