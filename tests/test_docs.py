"""Runs the examples in the documentation."""

import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from helpers import BUILD, ROOT, run, two_tensors


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)[1]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/python.md",
        *(
            f"docs/{name}.md"
            for name in ("hans", "cast", "copy", "layouts", "models", "smallest", "quantize")
        ),
    ],
)
def test_the_python_examples(here, page):
    subprocess.run([sys.executable, "-c", example(page, "python")], check=True)


def test_the_c_example_against_the_shared_library(model):
    run("compress", model, "-o", "archive")
    first = np.frombuffer(two_tensors()["first.weight"][2], ml_dtypes.bfloat16).astype("f4")
    for path in model, "archive":
        read_rows = [BUILD / "read_rows", path]
        assert subprocess.check_output(read_rows, text=True).splitlines() == [
            f"{name} bfloat16 200000" for name in two_tensors()
        ]
        printed = subprocess.check_output([*read_rows, "first.weight", "131000", "200"], text=True)
        assert np.array_equal(np.array(printed.split(), "f4"), first[131000:131200])
        assert (
            b"no range"
            in subprocess.run([*read_rows, "first.weight", "199999", "2"], stderr=subprocess.PIPE).stderr
        )


def test_the_man_page_has_every_command_and_option():
    page = (ROOT / "cli/hansa.1").read_text().replace("\\-", "-")
    words = re.findall(r"(?<!\w)--?[A-Za-z]+|^  [a-z]+(?= PATH)", run("--help").stdout.decode(), re.M)
    assert len(words) > 15
    assert [word for word in words if word.strip() not in page] == []
