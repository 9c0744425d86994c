"""`from_pretrained(..., packed=True)`, and packed models in the libraries that use them."""

import subprocess
import sys
import weakref
from pathlib import Path

import pytest

import hansa
import hansa.torch
from helpers import ROOT, example
from manual import matches
from tiny_models import SIZES, assert_same_weights, damage, llama, torch, transformers

Auto = transformers.AutoModelForCausalLM
TOKENS = torch.arange(20)[None]

pytestmark = pytest.mark.filterwarnings("error:not every weight")


def plain_matrices(model):
    return [
        name
        for name, each in model.named_parameters()
        if each.dim() == 2 and type(each) is torch.nn.Parameter
    ]


def assert_same_logits(ours, theirs):
    with torch.no_grad():
        expected = theirs(TOKENS).logits
        torch.testing.assert_close(
            ours(TOKENS).logits, expected, rtol=0, atol=expected.abs().max().item() / 50
        )


@pytest.fixture
def most_held(monkeypatch):
    """The number of plain matrices that were alive at each time that one was read."""
    read, alive, counts = hansa.TensorSlice.__getitem__, [], []

    def watched(tensor, index):
        values = read(tensor, index)
        if values.dim() == 2:
            alive.append(weakref.ref(values.untyped_storage()))
            counts.append(sum(each() is not None for each in alive))
        return values

    monkeypatch.setattr(hansa.TensorSlice, "__getitem__", watched)
    return counts


@pytest.mark.parametrize("folder", ["plain", "small", "me/plain"])
@pytest.mark.parametrize("files", ["single", "shards", "pickle", "float32"])
def test_each_layer_is_packed_as_it_is_read(hub, most_held, folder, files):
    expected = llama() if files == "float32" else llama().bfloat16()
    expected.save_pretrained("plain", max_shard_size="60KB" if files == "shards" else "1GB")
    if files == "pickle":
        Path("plain/model.safetensors").unlink()
        torch.save(expected.state_dict(), "plain/pytorch_model.bin")
    hansa.compress_path("plain", "small")
    hub.push("me/plain", "plain")
    ours = hansa.from_pretrained(Auto, folder, packed=True, dtype="bfloat16")
    assert (len(most_held), max(most_held) <= 2, plain_matrices(ours)) == (16, True, [])
    assert_same_weights(ours, expected.bfloat16())
    assert_same_logits(ours, Auto.from_pretrained("plain", dtype="bfloat16"))


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma3_text", "qwen3", "mamba", "falcon"])
def test_a_family_generates_and_saves(here, family):
    torch.manual_seed(0)
    sizes = {name: size for name, size in SIZES.items() if family != "falcon" or "key_value" not in name}
    config = transformers.AutoConfig.for_model(family, tie_word_embeddings=True, **sizes)
    Auto.from_config(config).bfloat16().save_pretrained("plain")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hansa._pretrained.warn_of_surprises", lambda report: None)
        ours, theirs = hansa.from_pretrained(Auto, "plain", packed=True), Auto.from_pretrained("plain")
    assert ours.get_output_embeddings().weight is ours.get_input_embeddings().weight
    assert all("A_log" in name for name in plain_matrices(ours))
    assert_same_logits(ours, theirs)
    assert ours.generate(TOKENS, min_new_tokens=3, max_new_tokens=3).shape == (1, 23)
    ours.save_pretrained("again")
    assert Path("again/model.safetensors").read_bytes() == Path("plain/model.safetensors").read_bytes()
    for model in ours, theirs:
        for weight in model.parameters():
            weight.data.view(-1)[:100] = 0
        torch.manual_seed(0)
        model.resize_token_embeddings(510, mean_resizing=False)
    assert_same_weights(ours, theirs)


def test_offloading_keeps_weights_apart(here):
    Auto.from_config(transformers.LlamaConfig(tie_word_embeddings=True, **SIZES)).bfloat16().save_pretrained(
        "plain"
    )
    places = dict.fromkeys(
        ["model.embed_tokens", "lm_head", "model.layers.0", "model.norm", "model.rotary_emb"], "cpu"
    )
    options = {"device_map": places | {"model.layers.1": "disk"}, "offload_folder": "offload"}
    with pytest.warns(UserWarning, match="'meta'"):
        ours = hansa.from_pretrained(Auto, "plain", packed=True, **options)
    assert_same_logits(ours, Auto.from_pretrained("plain"))


def test_experts_and_float32_are_reported(here):
    Auto.from_config(transformers.MixtralConfig(**SIZES)).save_pretrained("plain")
    with pytest.warns(UserWarning, match="it is float32, not bfloat16") as caught:
        hansa.from_pretrained(Auto, "plain", packed=True)
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="not the weight of a linear layer"):
        ours = hansa.from_pretrained(Auto, "plain", packed=True, dtype="bfloat16")
    assert_same_logits(ours, Auto.from_pretrained("plain", dtype="bfloat16"))


def test_damage_ends_the_load(here):
    llama().bfloat16().save_pretrained("plain")
    hansa.compress_path("plain", "small")
    damage("small/model.safetensors.hansa")
    with pytest.raises(hansa.DataError, match=r"model\.safetensors\.hansa"):
        hansa.from_pretrained(Auto, "small", packed=True)


def test_packing_lets_go_of_a_mapped_file(here):
    llama().bfloat16().save_pretrained("plain")
    model = Auto.from_pretrained("plain")
    assert str(here) in Path("/proc/self/maps").read_text()
    hansa.torch.pack_model(model)
    assert str(here) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("packs_first", [True, False])
def test_a_lora_trains_on_a_packed_base(here, packs_first):
    peft = pytest.importorskip("peft")
    llama().bfloat16().save_pretrained("plain")

    def trained(base):
        torch.manual_seed(0)
        model = peft.get_peft_model(base, peft.LoraConfig(target_modules="all-linear"))
        yield model
        optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], 3e-3)
        for _ in range(8):
            loss = model(TOKENS, labels=TOKENS).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield loss.item()

    _, *expected = trained(Auto.from_pretrained("plain"))
    steps = trained(hansa.from_pretrained(Auto, "plain", packed=packs_first))
    ours = next(steps)
    assert set(hansa.torch.pack_model(ours).skipped.values()) == {"it is being trained"}
    assert list(steps) == pytest.approx(expected, abs=0.02)
    assert expected[-1] < expected[0] - 0.2
    ours.save_pretrained("adapter")
    theirs = hansa.from_pretrained(
        peft.PeftModel, Auto.from_pretrained("plain"), "adapter"
    ).merge_and_unload()
    merged = ours.merge_and_unload()
    assert plain_matrices(merged) == []
    assert_same_weights(merged, theirs)
    again = Auto.from_pretrained("plain")
    hansa.from_pretrained(again.load_adapter, "adapter", packed=True, is_trainable=True)
    assert (
        plain_matrices(again) == [name for name, each in again.named_parameters() if each.requires_grad] != []
    )


@pytest.mark.parametrize("folder", ["plain", "small"])
@pytest.mark.parametrize("saving", [{}, {"max_shard_size": "20KB"}, {"safe_serialization": False}])
def test_diffusers(here, most_held, folder, saving):
    diffusers = pytest.importorskip("diffusers")
    torch.manual_seed(0)
    theirs = diffusers.DiTTransformer2DModel(2, 16, num_layers=2, sample_size=4, num_embeds_ada_norm=10)
    theirs.bfloat16().eval().save_pretrained("plain", **saving)
    hansa.compress_path("plain", "small")
    ours = hansa.from_pretrained(diffusers.AutoModel, folder, packed=True, torch_dtype=torch.bfloat16)
    assert (max(most_held, default=1), plain_matrices(ours)) == (1, [])
    assert_same_weights(ours, theirs)
    inputs = torch.randn(1, 4, 4, 4).bfloat16(), torch.tensor([5]), torch.tensor([3])
    torch.testing.assert_close(ours(*inputs).sample, theirs(*inputs).sample, rtol=0, atol=0.05)


def test_a_real_model_answers_and_keeps_its_perplexity():
    hub = pytest.importorskip("huggingface_hub")
    folder = hub.snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.txt", "model.safetensors"]
    )
    words = transformers.AutoTokenizer.from_pretrained(folder)
    _, shown = example("docs/packed.md", "console").split("\n", 1)
    assert matches(
        shown, subprocess.check_output([sys.executable, ROOT / "examples/packed_model.py", folder], text=True)
    )
    pipeline = hansa.from_pretrained(transformers.pipeline, "text-generation", folder, packed=True)
    assert plain_matrices(pipeline.model) == []
    report = hansa.torch.pack_model(pipeline.model)
    assert report.packed_bytes < 0.76 * report.plain_bytes
    tokens = words((ROOT / "LICENSE").read_text(), return_tensors="pt").input_ids
    with torch.no_grad():
        exact = Auto.from_pretrained(folder, dtype="float32")(tokens, labels=tokens).loss
        assert pipeline.model(tokens, labels=tokens).loss.item() == pytest.approx(exact.item(), abs=0.01)
