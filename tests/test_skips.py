"""With HANSA_STRICT=ON, a skip that tests/allowed_skips.txt lacks fails the run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import ROOT

GPU_REASON = "needs a GPU, and Hansa built with HANSA_CUDA"


def assert_only_strict_runs_fail(command, is_listed):
    for strict in "OFF", "ON":
        environment = os.environ | {"HANSA_STRICT": strict}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        output, must_fail = result.stdout + result.stderr, strict == "ON" and not is_listed
        assert (result.returncode != 0, "allowed_skips.txt" in output) == (must_fail, must_fail), output


@pytest.mark.parametrize(
    ("code", "is_listed"),
    [
        (f"def test(): pytest.skip({GPU_REASON!r})", True),
        ("def test(): pytest.skip('the model cannot be downloaded')", False),
        ("def test(): pytest.xfail('it is broken')", False),
        ("@pytest.mark.skipif(True, reason='no tool')\ndef test(): raise Exception", False),
        ("pytest.importorskip('hansa_lacks_this')", False),
    ],
)
def test_a_skip_in_pytest(here, code, is_listed):
    Path("tests/python").mkdir(parents=True)
    Path("pytest.ini").touch()
    for name in "conftest.py", "helpers.py", "allowed_skips.txt":
        shutil.copy(ROOT / "tests" / name, "tests")
    Path("tests/python/test_skipped.py").write_text(f"import pytest\n{code}\n")
    Path("tests/python/test_passed.py").write_text("def test(): assert True\n")
    assert_only_strict_runs_fail([sys.executable, "-m", "pytest", "tests"], is_listed)


@pytest.mark.parametrize(
    ("name", "script", "is_listed"),
    [
        ("test_kernels_avx512", "exit 77", True),
        ("test_kernels_avx2", "exit 77", False),
        ("test_quantize_scalar", "echo '[  SKIPPED ] kernels_match_scalar'", True),
        ("test_quantize", "echo '[  SKIPPED ] kernels_match_scalar'", False),
    ],
)
def test_a_skip_in_ctest_or_cmocka(here, name, script, is_listed):
    Path("CTestTestfile.cmake").write_text(
        f'add_test({name} sh -c "{script}")\nset_tests_properties({name} PROPERTIES SKIP_RETURN_CODE 77)\n'
    )
    script = 'cd "$1"; . scripts/setup.sh; run_c_tests "$2"'
    assert_only_strict_runs_fail(["bash", "-euo", "pipefail", "-c", script, "bash", ROOT, here], is_listed)
