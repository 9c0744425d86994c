"""Other programs load what hansa cast writes."""

import json
from pathlib import Path

import pytest

import hansa
from helpers import run

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
hub = pytest.importorskip("huggingface_hub")
Auto = transformers.AutoModelForCausalLM


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_transformers_loads_a_real_model(here, dtype):
    for name in "config.json", "model.safetensors":
        hub.hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", name, local_dir="real")
    run("cast", "real", "--to", str(dtype).removeprefix("torch."), "-o", "out")
    ours, theirs = (
        transformers.AutoModel.from_pretrained("out"),
        transformers.AutoModel.from_pretrained("real", dtype=dtype),
    )
    tokens = torch.arange(1000, 1020)[None]
    assert ours.dtype == dtype
    assert torch.equal(ours(tokens)[0], theirs(tokens)[0])


@pytest.fixture
def llama(here):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        hidden_size=128, intermediate_size=384, num_hidden_layers=2, num_attention_heads=4, vocab_size=500
    )
    Auto.from_config(config).bfloat16().save_pretrained("plain", max_shard_size="400KB")


def quantised(options):
    """Makes the folder "out", and returns its weights as Hansa decodes them."""
    run("cast", "plain", "-o", "out", "--to", *options.split())
    run("cast", "out", "-o", "back", "--to", "bfloat16")
    return Auto.from_pretrained("back").state_dict()


@pytest.mark.parametrize(
    "options", ["e4m3fn --scale tensor", "e4m3fn --scale channel", "mxfp8", "mxfp4", "nvfp4"]
)
def test_compressed_tensors_decodes_our_values(llama, options):
    compressors = pytest.importorskip("compressed_tensors.compressors")
    quantization = pytest.importorskip("compressed_tensors.quantization")
    ours = quantised(options)
    settings = quantization.QuantizationConfig.model_validate(
        json.loads(Path("out/config.json").read_text())["quantization_config"]
    )
    compressor = compressors.BaseCompressor.get_value_from_registry(settings.format)
    stored = {
        name: each
        for path in Path("out").glob("*.safetensors")
        for name, each in hansa.load_file(path, "pt").items()
    }
    layers = [name.removesuffix("weight_scale") for name in stored if name.endswith("weight_scale")]
    assert len(layers) == 14
    for layer in layers:
        parts = {name.removeprefix(layer): each for name, each in stored.items() if name.startswith(layer)}
        theirs = compressor.decompress(parts, settings.config_groups["group_0"])["weight"]
        assert torch.equal(theirs.bfloat16(), ours[layer + "weight"])

    # transformers first rounds float32 scales to the model's type.
    loaded = Auto.from_pretrained(
        "out", quantization_config=transformers.CompressedTensorsConfig(dequantize=True)
    ).state_dict()
    assert all(
        torch.allclose(loaded[name].bfloat16(), each, rtol=2**-6, atol=0) for name, each in ours.items()
    )


def test_transformers_decodes_our_fp8_tiles(llama):
    pytest.importorskip("accelerate")
    ours = quantised("e4m3fn --scale block")
    loaded = Auto.from_pretrained(
        "out", quantization_config=transformers.FineGrainedFP8Config(dequantize=True)
    ).state_dict()
    assert all(torch.equal(loaded[name].bfloat16(), each) for name, each in ours.items())


def test_a_tied_head_of_another_name_is_left_alone(here):
    pytest.importorskip("compressed_tensors")
    config = transformers.BertConfig(
        hidden_size=64, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2
    )
    model = transformers.BertForMaskedLM(config).eval()
    model.save_pretrained("plain")
    run("cast", "plain", "--to", "e4m3fn", "--scale", "channel", "-o", "out")
    tokens = torch.arange(20)[None]
    assert torch.allclose(
        transformers.BertForMaskedLM.from_pretrained("out")(tokens)[0], model(tokens)[0], atol=0.05
    )
