"""Runs the examples in the documentation."""

import re
import subprocess
import sys

import pytest

from helpers import BUILD, ROOT, run, two_tensors


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)[1]


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/python.md", *(f"docs/{name}.md" for name in ("hans", "cast", "copy", "layouts"))],
)
def test_the_python_examples(here, page):
    subprocess.run([sys.executable, "-c", example(page, "python")], check=True)


def test_the_c_example_against_the_shared_library(model, here):
    (here / "example.c").write_text(example("docs/c.md", "c"))
    flags = [
        "-std=c11",
        "-Wall",
        "-Wpedantic",
        "-Werror",
        f"-I{ROOT}/include",
        f"-L{BUILD}",
        f"-Wl,-rpath,{BUILD}",
    ]
    subprocess.run(["cc", "example.c", "-o", "example", *flags, "-lhansa"], check=True)
    run("compress", model, "-o", "archive")
    with open("archive", "rb") as archive:
        lines = subprocess.check_output("./example", stdin=archive, text=True).splitlines()
    assert lines == [f"{name} {data[:2].hex()}" for name, (_, _, data) in two_tensors().items()]
