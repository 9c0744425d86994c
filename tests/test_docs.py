"""Runs the examples in the documentation. tests/manual.py says how to write one."""

import importlib.util
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from helpers import BUILD, ROOT, example, may_mount, run, two_tensors
from manual import PAGES, blocks_of, matches, run_python, untested

MODEL = "SmolLM2"
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
HUB_CACHE = ".cache/huggingface/hub"
NAMES_THE_RUN = r"hansa \w+ run\b"
# The packages that an example needs, by what it mentions.
NEEDS = {"huggingface_hub": f"{MODEL}|{HUB_CACHE}", "transformers": f"torch|transformers|{NAMES_THE_RUN}"}
PATH = os.pathsep.join([str(BUILD), str(Path(sys.executable).parent), os.environ["PATH"]])


def is_in_session(block):
    """A page's commands follow each other in one folder, with the programs that read their files."""
    return block.is_run and (block.language == "console" or MODEL in block.text)


def obstacle(block):
    for package, pattern in NEEDS.items():
        if re.search(pattern, block.text) and not importlib.util.find_spec(package):
            return f"could not import {package}"
    if re.search(r"hansa[ .](un)?mount\b", block.text) and not may_mount():
        return "this machine may not mount"
    return None


def shell(command, **options):
    """The output goes to a file, since a mount's server outlives its command."""
    with tempfile.TemporaryFile("w+") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        environment = {**os.environ, "PATH": PATH, **options.pop("env", {})}
        status = subprocess.call(["bash", "-c", command], env=environment, timeout=300, **streams, **options)
        output.seek(0)
        return status, output.read()


def check_commands(block):
    for command, shown in block.commands():
        status, printed = shell(command, env={"HOME": os.getcwd()} if "~/" in command else {})
        assert matches(shown, printed, block.note == "figures vary"), f"{block}: {command}\n{printed}"
        shows_an_error = re.search(r"^hansa: (?!.*warning: )", shown, re.M)
        assert bool(status) == bool(shows_an_error), f"{block}: {command} ends with {status}\n{printed}"


def printed_by_python(code):
    """Each example gets a new process, forked from one that has made the slow imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch.distributed.checkpoint", "transformers.trainer"])
    with tempfile.NamedTemporaryFile("r") as output:
        process = context.Process(target=run_python, args=(code, output.name))
        process.start()
        process.join()
        assert process.exitcode == 0
        return output.read()


def printed_by_c(code):
    """It is built by the command that c.md gives."""
    Path("example.c").write_text(code)
    for name, target in ("include", ROOT / "include"), ("build", BUILD):
        if not Path(name).exists():
            Path(name).symlink_to(target)
    compiler = re.search("`(cc example.c .*?)`", (ROOT / "docs/c.md").read_text())[1]
    subprocess.run([*compiler.split(), "-Wall", "-Werror"], check=True)
    return subprocess.check_output("./a.out", text=True)


def check(block):
    if block.language == "console":
        check_commands(block)
    else:
        printed = (printed_by_c if block.language == "c" else printed_by_python)(block.text)
        assert matches(block.output, printed, block.note == "figures vary"), f"{block}\n{printed}"


@pytest.fixture(scope="module")
def downloaded():
    """The model, fetched by the README's own command."""
    pytest.importorskip("huggingface_hub")
    command = re.search(r"^\$ (hf download .*)", (ROOT / "README.md").read_text(), re.M)[1]
    with tempfile.TemporaryDirectory() as folder:
        status, printed = shell(command, cwd=folder)
        assert status == 0, printed
        yield Path(folder, MODEL)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The fine-tune that the pages show, of a tiny stand-in for their model."""
    folder = tmp_path_factory.mktemp("trained")
    printed_by_python(f"""
import os, runpy, sys, tiny_models
os.chdir({str(folder)!r})
tiny_models.llama().save_pretrained("tiny")
tiny_models.tokenizer().save_pretrained("tiny")
sys.argv[1:] = "tiny", "run"
runpy.run_path({str(ROOT / "examples/training_run.py")!r}, run_name="__main__")
""")
    return folder / "run"


def make_a_hub_cache():
    import huggingface_hub

    files = ["config.json", "tokenizer.json", "model.safetensors"]
    huggingface_hub.snapshot_download(REPOSITORY, allow_patterns=files, cache_dir=HUB_CACHE)


@pytest.fixture
def session_folder(monkeypatch):
    """Unlike pytest's own folders it is not kept, since it holds several copies of a real model."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.chdir(folder)
        yield
        for mounted in filter(os.path.ismount, os.listdir()):
            run("unmount", mounted)


@pytest.mark.parametrize("page", [page for page in PAGES if any(map(is_in_session, blocks_of(page)))])
def test_the_commands_of_a_page(session_folder, request, page):
    session = list(filter(is_in_session, blocks_of(page)))
    possible = [block for block in session if not obstacle(block)]
    text = "".join(block.text for block in possible)
    if any(MODEL in block.text for block in session):
        shutil.copytree(request.getfixturevalue("downloaded"), MODEL, ignore=shutil.ignore_patterns(".cache"))
    if re.search(NAMES_THE_RUN, text):
        shutil.copytree(request.getfixturevalue("trained"), "run")
    if HUB_CACHE in text:
        make_a_hub_cache()
    for block in possible:
        check(block)
    for reason in filter(None, map(obstacle, session)):
        pytest.skip(reason)


@pytest.mark.parametrize(
    "block",
    [block for page in PAGES for block in blocks_of(page) if block.is_run and not is_in_session(block)],
    ids=str,
)
def test_a_program_that_stands_alone(here, block):
    if reason := obstacle(block):
        pytest.skip(reason)
    check(block)


def test_the_readme_installs_what_the_scripts_do(here):
    """scripts/test makes this same installation, with its own folder for the environment."""
    packages, environment, package = example("README.md", "sh").splitlines()
    lists = '. scripts/setup.sh; echo "${BUILD_PACKAGES[@]}" "${MOUNT_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}"'
    needed = set(shell(lists, cwd=ROOT)[1].split()) - {"python3"}
    assert set(packages.removeprefix("sudo apt install ").split()) == needed
    activated = shell(f"{environment.replace('-m venv', '-m venv --without-pip')} && which python")
    assert activated == (0, f"{here}/.venv/bin/python\n")
    assert package.split(" # ")[0].strip() == "pip install ."


@pytest.mark.parametrize("page", PAGES)
def test_no_example_is_left_out(page):
    assert untested(page, (ROOT / page).read_text()) == []


@pytest.mark.parametrize(
    "text",
    [
        "Run:\n\n    hansa verify model\n",
        "```\nhansa verify model\n```\n",
        "```sh\nhansa verify model\n```\n",
        "```text\n$ ls\n```\n",
        "```console\nhansa verify model\n```\n",
        "```output\n1.5\n```\n",
        "- Run:\n  ```python\n  import hansa\n  ```\n",
        "<!-- tested by scripts/demo -->\n```sh\nhansa verify model\n```\n",
    ],
)
def test_an_example_that_nothing_would_run_is_found(text):
    assert untested("docs/new.md", text)


def test_only_what_varies_is_let_through():
    shown = "a: 10.0 MB -> 6.6 MB, 1.2 GB/s\n...\ndone\n"
    assert matches(shown, "a: 10.0 MB -> 6.6 MB, 900.5 MB/s\nmore\nlines\ndone\n")
    assert not matches(shown, "a: 10.0 MB -> 6.8 MB, 1.2 GB/s\ndone\n")
    assert not matches(shown, "a: 10.0 MB -> 6.6 MB, 1.2 GB/s\ndone\nand more\n")
    assert matches(shown, "a: 12 kB -> 900 B, 1.2 GB/s\ndone\n", figures_vary=True)
    assert not matches(shown, "b: 12 kB -> 900 B, 1.2 GB/s\ndone\n", figures_vary=True)


def test_every_link_leads_somewhere():
    for page in *ROOT.glob("*.md"), *ROOT.glob("docs/*.md"):
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                page
            )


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
