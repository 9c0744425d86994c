"""Reads the examples in README.md and docs/, and compares what they show with what they print.

Every code block is fenced, and its language says how it is tested:

    console      Lines that start with "$ " are run, and the others are their output.
    python, c    A whole program. An `output` block right after it is what it prints.
    text, json   No example, and so it may hold no command.

In shown output "..." stands for anything, speeds are not compared, and the last digit of a size may be
one off. A comment above a block changes how it is tested:

    <!-- figures vary -->       No number is compared. For input that a test replaces by a small stand-in.
    <!-- tested by PATH -->     That file tests the block. It must name the page, or hold the block's lines.
"""

import contextlib
import re
from dataclasses import dataclass

from helpers import ROOT

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]

FENCED = re.compile(
    r"(?:^<!-- ([^\n]*) -->\n)?^```(\w*)\n(.*?)^```$(?:\n\n?```output\n(.*?)^```$)?", re.M | re.S
)
OTHER_BLOCK = re.compile(r"^\n(?: {4}|\t).*|^[ >]*(?:```|~~~|<pre).*", re.M)
COMMAND = re.compile(r"^\s*(?:\$ |>>> |#include|(?:hansa|import|from|pip|python3?|cmake|cc) |scripts/)", re.M)
SPEED = r"[\d.]+ (?:[kMGT]?B/s|tokens a second)"
ESCAPED_SIZE = r"\d+\\\.\d(?=\\ [kMG]B|%)"
FIGURE = r"\d[\d.]*(?: [kMGT]?B(?:/s)?\b)?"


@dataclass
class Block:
    page: str
    line: int
    note: str
    language: str
    text: str
    output: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def tester(self):
        return self.note.removeprefix("tested by ") if self.note.startswith("tested by ") else None

    @property
    def is_run(self):
        return self.language in ("console", "python", "c") and not self.tester

    def commands(self):
        """Each command of a console block, with the output that is shown for it."""
        return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", self.text, re.M)


def blocks_in(page, text):
    return [
        Block(page, text.count("\n", 0, found.start()) + 1, *found.groups(""))
        for found in FENCED.finditer(text)
    ]


def blocks_of(page):
    return blocks_in(page, (ROOT / page).read_text())


def is_tested_elsewhere(block):
    tester = ROOT / block.tester
    text = tester.read_text() if tester.is_file() else ""
    lines = [line.split(" # ")[0].strip() for line in block.text.splitlines()]
    return block.page in text or all(line in text for line in lines)


def is_accounted_for(block):
    if block.tester:
        return is_tested_elsewhere(block)
    if block.language == "console":
        return block.text.startswith("$ ") and not block.output
    if block.language in ("text", "json"):
        return not COMMAND.search(block.text) and not block.output
    return block.is_run


def untested(page, text):
    """The blocks of a page that no test would run."""
    unfenced = [each.strip() for each in OTHER_BLOCK.findall(FENCED.sub("", text))]
    return unfenced + [block.text for block in blocks_in(page, text) if not is_accounted_for(block)]


def with_neighbours(size):
    """The client's own files in a download, or another version of zstd, can tip the rounding."""
    value = float(size[0].replace("\\", ""))
    return "(?:" + "|".join(re.escape(f"{value + step:.1f}") for step in (-0.1, 0, 0.1)) + ")"


def matches(shown, printed, figures_vary=False):
    def steady(text):
        text = re.sub(r" +$", "", text, flags=re.M)
        if figures_vary:
            return re.sub(r" +", " ", re.sub(FIGURE, "N", text))
        return re.sub(SPEED, "N", text)

    pieces = re.split(r"^\.\.\.\n|\.\.\.", shown, flags=re.M)
    pattern = ".*".join(re.sub(ESCAPED_SIZE, with_neighbours, re.escape(steady(each))) for each in pieces)
    return bool(re.fullmatch(pattern, steady(printed), re.S))


def run_python(code, output_path):
    """It is here because a new process must be able to import it."""
    with open(output_path, "w") as output, contextlib.redirect_stdout(output):
        exec(code, {"__name__": "__main__"})
