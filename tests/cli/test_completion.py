"""Presses keys in a real bash and a real zsh, on a terminal."""

import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest

from helpers import BUILD, ROOT, run

# In both shells, Escape and * then put every match on the line.
INSERT_ALL = "\x1b*"
ZSH_START = """
autoload -U compinit && compinit -u -D
zle -C all-matches complete-word _generic
bindkey -e '\\e*' all-matches
zstyle ':completion:all-matches::::' completer _all_matches _complete
zstyle ':completion:all-matches:*' insert true
"""
BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"
# Each way to set a shell up: the file that it reads at its start, and where the installed file lies.
SETUPS = {
    "bash": ('eval "$(hansa completion bash)"', None),
    "bash installed": (f". {BASH_COMPLETION}", ".local/share/bash-completion/completions/hansa"),
    "zsh": (ZSH_START + 'eval "$(hansa completion zsh)"', None),
    "zsh installed": ("fpath+=(~/functions)" + ZSH_START, "functions/_hansa"),
    "zsh saved": ("hansa completion zsh >~/_hansa; fpath+=(~)" + ZSH_START, None),
}


class Shell:
    def __init__(self, program, home, work):
        self.terminal, its_end = pty.openpty()
        environment = {
            "PATH": f"{BUILD}:{os.environ['PATH']}",
            "HOME": home,
            "TERM": "vt100",
            "INPUTRC": os.devnull,
        }
        command = ["setsid", "--ctty", program, *(["--no-globalrcs"] if program == "zsh" else []), "-i"]
        self.process = subprocess.Popen(
            command, stdin=its_end, stdout=its_end, stderr=its_end, env=environment, cwd=work
        )
        os.close(its_end)
        self.read_until("ready> ")

    def read_until(self, pattern):
        seen = ""
        while not (found := re.search(pattern, seen, re.S)):
            assert select.select([self.terminal], [], [], 60)[0], seen
            seen += os.read(self.terminal, 65536).decode()
        return found

    def complete(self, keys):
        """The words that are on the line after these keys. Ctrl-A goes to its start, to have them printed."""
        os.write(self.terminal, f"hansa {keys}\x01show \n".encode())
        return self.read_until(r"<<hansa\|(.*)>>.*ready> ")[1].split("|")[:-1]

    def matches(self, start, word=""):
        return set(self.complete(f"{start} {word}{INSERT_ALL}")[len(start.split()) :])


@pytest.fixture(scope="module", params=SETUPS)
def shell(request, tmp_path_factory):
    program, (start, installed) = request.param.split()[0], SETUPS[request.param]
    if not shutil.which(program) or (BASH_COMPLETION in start and not os.path.exists(BASH_COMPLETION)):
        pytest.skip("zsh or bash-completion is missing")
    home, work = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("work")
    show = "show() { printf '<<'; printf '%s|' \"$@\"; echo '>>'; }"
    Path(home, f".{program}rc").write_text(f"{start}\n{show}\nPS1='ready> '\n")
    if installed:
        (home / installed).parent.mkdir(parents=True)
        shutil.copy(ROOT / f"cli/completion.{program}", home / installed)
    (work / "run").mkdir()
    for name in "readme", "my model.safetensors":
        (work / name).touch()
    started = Shell(program, home, work)
    yield started
    started.process.kill()
    started.process.wait()
    os.close(started.terminal)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("dec\t", "decompress"),
        ("--v\t", "--version"),
        ("help se\t", "help|series"),
        ("completion z\t", "completion|zsh"),
        ("compress my\t", "compress|my model.safetensors"),
        ("compress readme --sh\t", "compress|readme|--share"),
        ("verify readme --sh\t", "verify|readme|--sh"),
        ("compress --base readme --base my\t", "compress|--base|readme|--base|my model.safetensors"),
        ("compress --base=my\t", "compress|--base=my model.safetensors"),
        ("compress -o re\t", "compress|-o|readme"),
        ("compress -T re\t", "compress|-T|re"),
        ("cast --to nv\t", "cast|--to|nvfp4"),
        ("cast --to=nv\t", "cast|--to=nvfp4"),
        ("cast --to=nvfp4 re\t", "cast|--to=nvfp4|readme"),
        ("-q -T 2 cast --rule c\t", "-q|-T|2|cast|--rule|ceil"),
        ("-o info compress --ra\t", "-o|info|compress|--raw"),
    ],
)
def test_tab(shell, keys, words):
    assert shell.complete(keys) == words.split("|")


def test_a_run_is_a_folder(shell):
    assert [word.rstrip("/") for word in shell.complete("series r\t")] == ["series", "run"]


def test_all_commands_and_their_options_are_offered(shell):
    commands = re.findall(r"^  ([a-z]+)  ", run("--help").stdout.decode(), re.M)
    assert shell.matches("") == set(commands)
    for name in commands:
        listed = re.findall(r"^  (?:-\w,| {3}) (--[a-z-]+)", run("help", name).stdout.decode(), re.M)
        assert {word.rstrip("=") for word in shell.matches(name, "--")} == set(listed)


def test_the_values_offered_are_those_that_the_library_names(shell):
    for option, to in ("--to", "fp16"), ("--scale", "e5m2"), ("--rule", "mxfp4"):
        message = run("cast", "in", "-o", "out", "--to", to, option, "?", expect=2).stderr
        choices = re.search(r"'\?'.*?(mxfp8.*)" if option == "--to" else "takes (.*), not", message)[1]
        assert shell.matches(f"cast {option}") == set(re.split(", | or ", choices))
