import os
import signal
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from helpers import ROOT, safetensors_bytes, two_tensors

# A shell starts a job in the background with this signal ignored, and tests of Ctrl-C need it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def fail_unlisted_skip(report):
    if not report.skipped or os.environ.get("HANSA_STRICT") != "ON":
        return report
    expected_failure = vars(report).pop("wasxfail", None)
    reason = report.longrepr[2].removeprefix("Skipped: ") if expected_failure is None else expected_failure
    name = f"{report.nodeid}: {reason}"
    lines = (ROOT / "tests/allowed_skips.txt").read_text().splitlines()
    if not any(fnmatchcase(name, line) for line in lines if not line.startswith("#")):
        report.outcome, report.longrepr = "failed", f"Skipped, but not in tests/allowed_skips.txt: {name}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_unlisted_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_unlisted_skip((yield))


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty folder, which is also the working one."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def model(here):
    path = Path("model.safetensors")
    path.write_bytes(safetensors_bytes(two_tensors()))
    return path
