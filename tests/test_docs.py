"""Runs the examples in the documentation."""

import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import hansa
from helpers import BUILD, ROOT, example, may_mount, run, two_tensors, weights


def python_examples():
    """The tests of CUDA tensors and of activations run those of cuda.md."""
    for page in "README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md")):
        if page != "docs/cuda.md":
            yield from ((page, i) for i in range((ROOT / page).read_text().count("```python\n")))


def compress_a_tiny_model(page):
    """With the page's own command."""
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=100, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained("my-model")
    run(*re.search(r"^    hansa (compress my-model .*)", (ROOT / page).read_text(), re.M)[1].split())


@pytest.mark.parametrize(("page", "number"), list(python_examples()))
def test_the_python_examples(here, page, number):
    """Each stands alone, so that a reader can copy it."""
    code = example(page, "python", number)
    if re.search(r"^(import|from) (torch|transformers|hansa\.torch)", code, re.M):
        pytest.importorskip("torch")
    if "hansa.mount(" in code and not may_mount():
        pytest.skip("this machine may not mount")
    if "my-model-small" in code:
        compress_a_tiny_model(page)
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_readmes_commands(here):
    hansa.save_file({"layers.0.weight": weights((64, 64))}, "model.safetensors")
    subprocess.run(
        ["sh", "-ec", example("README.md", "sh", 1)], check=True, env={"PATH": BUILD}, executable="/bin/sh"
    )
    assert Path("restored.safetensors").read_bytes() == Path("model.safetensors").read_bytes()
    assert "layers.0.weight_packed" in hansa.load_file("small.safetensors")


def test_the_readmes_c_program(here):
    Path("example.c").write_text(example("README.md", "c"))
    Path("include").symlink_to(ROOT / "include")
    Path("build").symlink_to(BUILD)
    subprocess.run(re.search("`(cc .*?)`", (ROOT / "README.md").read_text())[1].split(), check=True)
    assert subprocess.check_output("./a.out") == b"1.5\n"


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
