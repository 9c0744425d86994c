import contextlib
import subprocess
import time
from pathlib import Path

import pytest

from helpers import HANSA, may_mount, run


def mounts_under(folder):
    places = (line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines())
    return [place for place in places if place.startswith(f"{folder}/")]


@pytest.fixture(autouse=True)
def leave_nothing_mounted(here):
    if not may_mount():
        pytest.skip("this machine may not mount")
    yield
    for place in mounts_under(here):
        run("unmount", place.encode().decode("unicode_escape"))


@pytest.fixture
def mounted(here):
    """Gives the places below the working folder at which something is mounted."""
    return lambda: [Path(place).name for place in mounts_under(here)]


@pytest.fixture
def serve(here):
    """Mounts at `shown`, and gives the server, whose messages go to `log`."""
    with contextlib.ExitStack() as stack:

        def start(*arguments, **options):
            command = [HANSA, "mount", *arguments, "shown", "--foreground", "--json"]
            log = stack.enter_context(open("log", "w"))
            server = stack.enter_context(
                subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, **options)
            )
            stack.callback(server.kill)
            assert b'"pid"' in server.stdout.readline()
            return server

        yield start


@pytest.fixture
def soon():
    def wait_for(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait_for
