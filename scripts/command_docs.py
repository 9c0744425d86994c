"""Copies what `hansa --help` says into the man page and docs/command.md, between their markers.

Run it after a change to cli/syntax.c:  python scripts/command_docs.py build/hansa
"""

import argparse
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
# These are listed once, for all the commands in which they mean the same.
COMMON_OPTIONS = ("--quiet", "--threads", "--help", "--version")


class Option(NamedTuple):
    spellings: list[str]
    value: str
    meaning: str


class Help(NamedTuple):
    usage: str
    paragraphs: list[str]
    summaries: dict[str, str]
    options: list[Option]
    examples: list[tuple[str, str]]


def one_line(text: str) -> str:
    return " ".join(text.split())


def read_help(hansa: Path, *command: str) -> Help:
    text = subprocess.check_output([hansa, *command, "--help"], text=True)
    head, options, examples = re.split(r"\n(?:Options|Examples):\n", text)
    head, _, commands = head.partition("\nCommands:\n")
    usage, *paragraphs = head.removeprefix("Usage: ").split("\n\n")
    rows = re.findall(r"^ {2,6}((?:-\w, )?--[\w-]+) (\w*) +(.*(?:\n {7}.*)*)", options, re.M)
    return Help(
        usage,
        [one_line(paragraph) for paragraph in paragraphs],
        dict(re.findall(r"(\w+) +(.*)", commands)),
        [Option(names.split(", "), value, one_line(meaning)) for names, value, meaning in rows],
        re.findall(r"# (.*)\n  (.*)", examples),
    )


def read_helps(hansa: Path) -> tuple[dict[str, Help], list[Option]]:
    """Each command's help without the common options, and then those."""
    overview = read_help(hansa)
    helps = {name: read_help(hansa, name) for name in overview.summaries}
    listed = {option.spellings[-1]: option for option in helps["compress"].options + overview.options}
    common = [listed[name] for name in COMMON_OPTIONS]
    for each in helps.values():
        each.options[:] = [option for option in each.options if option not in common]
    return helps, common


def roff(text: str) -> str:
    """Without these escapes, a minus and a quote may be set as characters that a shell does not know."""
    return text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")


def roff_options(options: list[Option]) -> str:
    return "".join(
        ".TP\n"
        + ", ".join(rf"\fB{roff(spelling)}\fR" for spelling in option.spellings)
        + (rf" \fI{option.value}\fR" if option.value else "")
        + f"\n{roff(option.meaning)}\n"
        for option in options
    )


def roff_command(name: str, help: Help) -> str:
    paragraphs = "".join(f".PP\n{roff(paragraph)}\n" for paragraph in help.paragraphs)
    examples = "".join(f".PP\n{roff(why)}\n.RS\n.nf\n{roff(line)}\n.fi\n.RE\n" for why, line in help.examples)
    return (
        f".SS {name}\n\\fB{roff(help.usage)}\\fR\n{paragraphs}{roff_options(help.options)}"
        + f".PP\n\\fIExamples:\\fR\n{examples}"
    )


def markdown_options(options: list[Option]) -> str:
    lines = ["| option | meaning |", "|---|---|"]
    for option in options:
        names = ", ".join(
            f"`{each}`" for each in (*option.spellings[:-1], f"{option.spellings[-1]} {option.value}".strip())
        )
        meaning = re.sub(
            r"--[a-z-]+|(?<= )-(?= )|\.hansa|HANSA_\w+|hansa unmount", r"`\g<0>`", option.meaning
        )
        lines.append(f"| {names} | {meaning} |")
    return "\n".join(lines) + "\n"


def fill(page: str, opening: str, closing: str, part: Callable[[str], str]) -> str:
    """`opening` has {} where a marker names its part."""
    marker = re.escape(opening).replace(r"\{\}", r"(\w+)")
    return re.sub(
        rf"({marker}\n).*?({re.escape(closing)})",
        lambda old: old[1] + part(old[2]) + old[3],
        page,
        flags=re.S,
    )


def updated_pages(hansa: Path) -> dict[Path, str]:
    helps, common = read_helps(hansa)
    man_parts = {
        "synopsis": ".br\n".join(f"\\fB{roff(each.usage)}\\fR\n" for each in helps.values()),
        "commands": "".join(roff_command(name, each) for name, each in helps.items()),
        "common": roff_options(common),
    }

    def markdown_part(name: str) -> str:
        if name == "common":
            return f"\n{markdown_options(common)}\n"
        options = helps[name].options
        return f"\nUsage: `{helps[name].usage}`\n\n" + (f"{markdown_options(options)}\n" if options else "")

    man, markdown = ROOT / "cli/hansa.1", ROOT / "docs/command.md"
    return {
        man: fill(
            man.read_text(), '.\\" scripts/command_docs.py writes: {}', '.\\" end', man_parts.__getitem__
        ),
        markdown: fill(
            markdown.read_text(), "<!-- scripts/command_docs.py writes: {} -->", "<!-- end -->", markdown_part
        ),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hansa", type=Path, help="the built command")
    for path, text in updated_pages(parser.parse_args().hansa.resolve()).items():
        path.write_text(text)
