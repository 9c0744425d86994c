import shutil
from pathlib import Path

import pytest

import hansa
from tiny_models import assert_same_weights, damage, llama, torch, transformers

peft = pytest.importorskip("peft")
Auto = transformers.AutoModelForCausalLM


def save_adapter(folder, base="base", seed=1, **options):
    """Its first weights are random, so one that was not loaded differs."""
    model = llama()
    model.name_or_path = base
    torch.manual_seed(seed)
    settings = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, modules_to_save=["lm_head"])
    adapted = peft.get_peft_model(model, settings).eval()
    adapted.lm_head.modules_to_save.default.weight.data += seed
    adapted.save_pretrained(folder, save_embedding_layers=False, **options)
    return adapted


def assert_same_logits(ours, theirs):
    tokens = torch.arange(20)[None]
    assert torch.equal(ours(tokens).logits, theirs(tokens).logits)


@pytest.mark.parametrize("is_safetensors", [True, False])
def test_an_adapter_onto_a_model(hub, is_safetensors):
    expected = save_adapter("adapters/first", safe_serialization=is_safetensors)
    other = save_adapter("adapters/second", seed=2)
    small = hansa.compress_path("adapters", share=True)
    ours = hansa.from_pretrained(peft.PeftModel, llama(), small / "first")
    assert_same_weights(ours, expected)
    assert_same_weights(
        hansa.from_pretrained(peft.PeftModel, llama(), model_id=small, subfolder="second"), other
    )
    hansa.from_pretrained(ours.load_adapter, small / "second", "second")
    ours.set_adapter("second")
    assert_same_logits(ours, other)
    model = llama()
    hansa.from_pretrained(model.load_adapter, small / "first")
    assert_same_logits(model, expected)
    assert_same_weights(hansa.from_pretrained(peft.PeftModel, llama(), "adapters/first"), expected)


@pytest.mark.parametrize(
    ("adapter", "base"),
    [
        ("adapter", "base.hansa"),
        ("adapter.hansa", "base"),
        ("adapter.hansa", "base.hansa"),
        ("adapter.hansa", "me/plain"),
        ("me/adapter", "me/small"),
    ],
)
def test_an_adapter_finds_its_base(hub, adapter, base):
    llama().save_pretrained("base")
    hub.push("me/plain", "base")
    hub.push("me/small", hansa.compress_path("base"))
    expected = save_adapter("adapter", base)
    hub.push("me/adapter", hansa.compress_path("adapter"))
    assert_same_weights(hansa.from_pretrained(peft.AutoPeftModelForCausalLM, adapter), expected)
    assert_same_logits(hansa.from_pretrained(Auto, adapter), expected)


def test_an_adapter_that_is_a_delta_damaged_replaced_or_missing(hub):
    llama().save_pretrained("base")
    expected = save_adapter("adapter")
    shutil.copytree("adapter", "earlier")
    hansa.compress_path("adapter", "delta", base="earlier")
    archive = hansa.compress_path("adapter") / "adapter_model.safetensors.hansa"
    loaders = peft.AutoPeftModelForCausalLM, Auto

    def assert_refused(folder, kind, cause):
        for loader in loaders:
            with pytest.raises(kind, match=cause):
                hansa.from_pretrained(loader, folder)

    for loader in loaders:
        assert_same_logits(hansa.from_pretrained(loader, "delta", base="earlier"), expected)
    assert_refused("delta", hansa.WrongBaseError, "needs the base")
    save_adapter("adapter.hansa", seed=2)
    assert_refused("adapter.hansa", hansa.DataError, "both plain and compressed")
    Path("adapter.hansa/adapter_model.safetensors").unlink()
    damage(archive)
    assert_refused("adapter.hansa", hansa.DataError, "damaged")
    archive.unlink()
    assert_refused("adapter.hansa", hansa.MissingFileError, "adapter_model")
