"""The command line's rules, the help with its examples, and the pages that repeat the help."""

import os
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

from helpers import BUILD, HANSA, ROOT, may_mount, run, safetensors_bytes, stepped, weights

EVERYWHERE = "--quiet --threads=1 "
# Scripts rely on these, so they are stated apart from the command's own table.
ACCEPTED = {
    "compress a": EVERYWHERE + "--output=o --best --base=b --share --rm --raw --force",
    "decompress a": EVERYWHERE + "--output=o --base=b --rm --force",
    "verify a": EVERYWHERE + "--base=b --json --force",
    "info a": EVERYWHERE + "--base=b --histogram --tensor=t --json --force",
    "cast a --to=mxfp4 -oo.hansa": EVERYWHERE
    + "--to=fp16 --output=o --scale=block --rule=ceil --keep=k --saturate --as-stored --ignore-loader --best "
    "--base=b --all --json --force",
    "series a": EVERYWHERE + "--best --all --chain=2",
    "mount a d": EVERYWHERE + "--base=b --foreground --while=1 --json --force",
    "unmount a": EVERYWHERE + "--json --force",
    "help": "",
    "completion bash": "",
}
WITHOUT_EFFECT = {"mount": {"--force"}, "unmount": {"--force", "--quiet", "--threads"}}
COMMANDS = [line.split()[0] for line in ACCEPTED]


def help_of(*command):
    return run(*command, "--help").stdout.decode()


def listed_options(text):
    """The whole tags, such as "-o, --output OUT", that start the entries of a help or a man page."""
    return set(re.findall(r"^(?: {2}| {6,7})((?:-\w, )?--[a-z-]+(?: [A-Z]+\b)?)(?:  |$)", text, re.M))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "a command is needed"),
        ("squeeze x", "no command 'squeeze'\nTry 'hansa --help'"),
        ("comrpess x", "no command 'comrpess'; did you mean compress?"),
        ("umount x", "did you mean unmount?"),
        ("help verfy", "did you mean verify?\nTry 'hansa --help'"),
        ("help cast info", "at most one COMMAND"),
        ("completion", "bash or zsh"),
        ("completion fish", "not for 'fish'"),
        ("compress", "needs a PATH"),
        ("compress x --fast", "no option '--fast'\nTry 'hansa compress --help'"),
        ("compress x --ouptut=y", "no option '--ouptut=y'; did you mean --output?"),
        ("cast x --as_stored", "did you mean --as-stored?"),
        ("compress x --best=yes", "--best takes no value"),
        ("compress x -qZ", "no option '-Z'"),
        ("compress x -:", "no option '-:'"),
        ("compress x -o", "-o needs a value after it: --output OUT"),
        ("compress x --base", "--base needs a value after it: --base PATH"),
        ("compress x --base -", "--base needs the name"),
        ("compress x -T two", "--threads takes a number from 0 to"),
        ("compress x y -o z", "must name a folder"),
        ("compress x y -o -", "single PATH"),
        ("compress x -o - --rm", "pipe"),
        ("verify x --rm", "--rm does not apply to verify, only to compress, decompress\n"),
        ("info x y", "one PATH"),
        ("cast x --to bf16", "needs -o OUT"),
    ],
)
def test_bad_usage_exits_with_2(here, arguments, words):
    result = run(*arguments.split(), expect=2)
    assert words in result.stderr
    assert result.stdout == b""


def test_options_cannot_be_abbreviated(model):
    for words in ["--bes"], ["--out", "x"], ["--out=x"], ["--output", "x", "--thread", "1"]:
        assert "did you mean" in run("compress", model, *words, expect=2).stderr
    run("compress", model, "--output=x", "--threads", "1", "-qf", "--best")


def test_options_may_come_anywhere_until_two_dashes(model):
    run("-qT1", "-o", "-x", "compress", model, "-fo--")
    assert sorted(os.listdir()) == ["--", model.name]
    run("decompress", "--output", "--help", "--", "--")
    assert Path("--help").read_bytes() == model.read_bytes()
    assert run("compress", "x", "-V").stdout.startswith(b"hansa 0.")


@pytest.mark.parametrize("line", ACCEPTED)
def test_each_command_takes_and_lists_its_own_options(here, line):
    name, accepted = line.split()[0], set(ACCEPTED[line].split())
    for option in set(" ".join(ACCEPTED.values()).split()):
        message = subprocess.run([HANSA, *line.split(), option], capture_output=True, text=True).stderr
        assert ("does not apply" in message) == (option not in accepted), option
        assert "there is no option" not in message
    listed = {re.search("--[a-z-]+", tag)[0] for tag in listed_options(help_of(name))}
    assert listed == {option.split("=")[0] for option in accepted} - WITHOUT_EFFECT.get(name, set()) | {
        "--help"
    }


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_its_own_help(name):
    text = help_of(name)
    assert text.startswith(f"Usage: hansa {name} ")
    assert max(map(len, text.splitlines())) <= 80
    for words in ["help", name], ["--help", name], [name, "x", "-qh"]:
        assert run(*words).stdout.decode() == text


def test_the_overview_lists_the_commands():
    text = help_of()
    assert re.findall(r"^  ([a-z]+)  ", text, re.M) == COMMANDS
    assert max(map(len, text.splitlines())) <= 80
    assert run("help").stdout.decode() == help_of("squeeze") == text


def write_model(folder, changed_share):
    Path(folder).mkdir(parents=True)
    names = "embed_tokens", "layers.0.self_attn.q_proj", "layers.0.mlp.up_proj"
    values = [stepped(weights((128, 128), seed=seed), changed_share).tobytes() for seed in range(3)]
    tensors = {
        f"model.{name}.weight": ("BF16", [128, 128], data) for name, data in zip(names, values, strict=True)
    }
    Path(folder, "model.safetensors").write_bytes(safetensors_bytes(tensors))
    Path(folder, "config.json").write_text('{"model_type": "llama", "architectures": ["LlamaForCausalLM"]}')


def lay_out_inputs(name):
    write_model("my-model", 0)
    write_model("fine-tuned", 0.05)
    for step in 1, 2, 3:
        write_model(f"run/checkpoint-{step}00", step / 20)
    shutil.copy("my-model/model.safetensors", ".")
    if name not in ("", "compress"):
        run("compress", "my-model", "model.safetensors")
        run("compress", "fine-tuned", "--base", "my-model", "--rm")
    if name == "decompress":
        os.remove("model.safetensors")


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_the_examples_in_the_help(here, name):
    if "mount" in name and not may_mount():
        pytest.skip("this machine may not mount")
    lines = re.findall(r"^  (?!#)(.+)", help_of(*name.split()).split("\nExamples:\n")[1], re.M)
    assert len(lines) >= 2
    assert any(f"hansa {name}" in line for line in lines)
    lay_out_inputs(name)
    environment = {"PATH": f"{BUILD}:{os.environ['PATH']}", "HOME": str(here)}
    try:
        for line in lines:
            result = subprocess.run(
                ["bash", "-o", "pipefail", "-c", line], env=environment, capture_output=True, text=True
            )
            assert result.returncode == 0, (line, result.stderr)
            assert "warning:" not in result.stderr, line
    finally:
        if os.path.ismount("plain"):
            run("unmount", "plain")


def test_the_pages_repeat_the_help():
    """If this fails, run scripts/command_docs.py."""
    for path, text in runpy.run_path(ROOT / "scripts/command_docs.py")["updated_pages"](HANSA).items():
        assert path.read_text() == text


def faults_of_man_page(source):
    """Compares the page as a reader sees it with the help, command by command."""
    typeset = subprocess.run(
        ["groff", "-man", "-ww", "-Tascii", "-P-cbou"],
        input=source,
        capture_output=True,
        text=True,
        check=True,
    )
    _, *parts = re.split(r"^(?: {3})?(\w[\w ]*)\n", typeset.stdout, flags=re.M)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    tags = {
        name: set(re.findall(r"^ {7}((?:-\w, )?--[a-z-]+(?: [A-Z]+\b)?)", text, re.M))
        for name, text in sections.items()
    }
    faults = typeset.stderr.splitlines()
    for name in COMMANDS:
        listed = listed_options(help_of(name))
        faults += [f"{name} lacks {tag}" for tag in listed - tags[name] - tags["COMMON OPTIONS"]]
        faults += [f"{name} has no {tag}" for tag in tags[name] - listed]
    return sorted(faults)


@pytest.mark.parametrize(
    ("old", "new", "faults"),
    [
        ("", "", []),
        (r"\fB\-\-all\fR", "all", ["cast lacks --all", "series lacks --all"]),
        (r"\fB\-\-raw\fR", r"\-\-rawer", ["compress has no --rawer", "compress lacks --raw"]),
        (r"\fB\-\-to\fR \fITYPE\fR", r"\-\-to", ["cast has no --to", "cast lacks --to TYPE"]),
    ],
)
def test_the_man_page_has_every_option_under_its_command(old, new, faults):
    if not shutil.which("groff"):
        pytest.skip("groff is missing")
    assert faults_of_man_page((ROOT / "cli/hansa.1").read_text().replace(old, new)) == faults
