"""Programs that know nothing of Hansa give the same results from a mount as from the plain folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hansa
from helpers import ROOT

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["A compressed model opens wherever a plain one does.", "Rain fell all day."]


def downloaded(repository, *patterns, **options):
    hub = pytest.importorskip("huggingface_hub")
    return Path(hub.snapshot_download(repository, allow_patterns=list(patterns), **options))


def encoder(**options):
    return downloaded(ENCODER, "*.json", "vocab.txt", "model.safetensors", **options)


def from_both(folder, use, **options):
    with hansa.mount(hansa.compress_path(folder, "small", **options)) as shown:
        assert any(Path("small").rglob("*.hansa"))
        return use(shown), use(folder)


def test_the_pipeline_of_transformers():
    transformers = pytest.importorskip("transformers")
    ours, theirs = from_both(
        encoder(), lambda at: transformers.pipeline("feature-extraction", str(at))(SENTENCES)
    )
    assert ours == theirs


def test_sentence_transformers():
    library = pytest.importorskip("sentence_transformers")
    ours, theirs = from_both(encoder(), lambda at: library.SentenceTransformer(str(at)).encode(SENTENCES))
    assert np.array_equal(ours, theirs)


def test_onnxruntime():
    runtime = pytest.importorskip("onnxruntime")
    tokens = np.array([[101, 4542, 3062, 102]])
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": 0 * tokens}
    ours, theirs = from_both(
        downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        lambda at: runtime.InferenceSession(at / "onnx/model.onnx").run(None, inputs)[0],
    )
    assert np.array_equal(ours, theirs)
    with hansa.open("small/onnx/model.onnx.hansa") as file:
        assert np.array_equal(runtime.InferenceSession(file.read()).run(None, inputs)[0], theirs)


@pytest.mark.skipif(not shutil.which("llama-completion"), reason="llama.cpp is not on the PATH")
def test_llama_cpp(monkeypatch):
    pytest.importorskip("huggingface_hub")
    monkeypatch.syspath_prepend(ROOT / "bench")
    from gguf_models import downloaded, quantise, write_bfloat16

    def complete(at):
        options = ["-n", "8", "--temp", "0", "--threads", "1", "--ctx-size", "256", "-no-cnv"]
        command = ["llama-completion", "-m", at / "model.gguf", "-p", "The capital of France is", *options]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout

    Path("m").mkdir()
    write_bfloat16(downloaded("HuggingFaceTB/SmolLM2-135M-Instruct"), Path("m/wide.gguf"))
    quantise(Path("m/wide.gguf"), "Q8_0", Path("m/model.gguf"))
    ours, theirs = from_both(Path("m"), complete, share=True)
    assert Path("small/model.gguf.hansa").stat().st_size < Path("m/model.gguf").stat().st_size / 100
    assert ours == theirs
    assert b"Paris" in ours


def test_a_hub_cache_offline():
    library = pytest.importorskip("sentence_transformers")
    expected = library.SentenceTransformer(str(encoder(cache_dir="hub"))).encode(SENTENCES)
    hansa.compress_path("hub", share=True)
    shutil.rmtree("hub")
    program = f"""
import numpy, sentence_transformers
numpy.save("got", sentence_transformers.SentenceTransformer({ENCODER!r}).encode({SENTENCES}))
"""
    with hansa.mount("hub.hansa") as cache:
        settings = {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}
        subprocess.run([sys.executable, "-c", program], env=os.environ | settings, check=True)
    assert np.array_equal(np.load("got.npy"), expected)
