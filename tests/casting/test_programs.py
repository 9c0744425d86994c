"""Hansa reads what other programs write, and they load what it writes. scripts/check-models does more."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

import hansa
from casting.folders import cast, config_of, marker, refusal, write_model
from helpers import run

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")
pytest.importorskip("compressed_tensors")
pytest.importorskip("diffusers")

from casting import names, structures, sweep, tiny_models  # noqa: E402

pytestmark = pytest.mark.usefixtures("here")


def ramp(rows, columns):
    torch.manual_seed(0)
    return torch.randn(rows, columns) * torch.logspace(-2, 0, rows)[:, None] * torch.logspace(-1, 0, columns)


def dequantised():
    cast("float32")
    with hansa.safe_open("out/model.safetensors", "pt") as file:
        assert not file.metadata()
        return file.get_tensors()


@pytest.mark.parametrize("in_metadata", [False, True])
@pytest.mark.parametrize(
    ("form", "shape"), [("nvfp4", (4240, 352)), ("mxfp8", (160, 96)), ("float8_e5m2", (8, 8))]
)
def test_comfy_formats(form, shape, in_metadata):
    kitchen = pytest.importorskip("comfy_kitchen")
    values = ramp(*shape)
    whole = values.abs().max() / 2688
    if form == "nvfp4":
        elements, scales = kitchen.quantize_nvfp4(values, whole)
        parts = {"weight": elements, "weight_scale": scales, "weight_scale_2": whole}
        expected = kitchen.dequantize_nvfp4(elements, whole, scales, torch.float32)
    elif form == "mxfp8":
        elements, scales = kitchen.quantize_mxfp8(values)
        parts = {"weight": elements, "weight_scale": scales.view(torch.uint8)}
        expected = kitchen.dequantize_mxfp8(elements, scales, torch.float32)
    else:
        parts = {
            "weight": kitchen.quantize_per_tensor_fp8(values, whole, torch.float8_e5m2),
            "weight_scale": whole,
        }
        expected = kitchen.dequantize_per_tensor_fp8(parts["weight"], whole, torch.float32)
    parts |= {"input_scale": whole} | ({} if in_metadata else {"comfy_quant": marker(format=form)})
    layers = json.dumps({"format_version": "1.0", "layers": {"blocks.0.fc": {"format": form}}})
    stored = {f"model.diffusion_model.blocks.0.fc.{last}": each for last, each in parts.items()}
    metadata = {"_quantization_metadata": layers} if in_metadata else None
    write_model(stored, metadata=metadata)
    (got,) = dequantised().values()
    assert torch.equal(got, expected)
    if "fp" in form:
        write_model(stored | {"model.diffusion_model.blocks.0.fc.bias": values[3:, 0]}, metadata=metadata)
        assert "padded" in refusal()


@pytest.mark.parametrize("form", ["nvfp4", "mxfp8"])
@pytest.mark.parametrize(("shape", "padded"), [((63, 64), "row"), ((2048, 95), "column"), ((64, 64), None)])
def test_comfy_padding_is_never_taken_for_weights(form, shape, padded):
    layouts = pytest.importorskip("comfy_kitchen.tensor")
    layout = getattr(layouts, f"TensorCore{form.upper()}Layout")
    parts = layout.state_dict_tensors(*layout.quantize(ramp(*shape)))
    write_model(
        {f"fc.weight{end}": each for end, each in parts.items()} | {"fc.comfy_quant": marker(format=form)}
    )
    if padded:
        assert f"its last {padded} is all zeros" in refusal()
        cast("float32", "--as-stored")
    else:
        assert dequantised()["fc.weight"].shape == shape


@pytest.mark.parametrize("name", ["model.pt", "model.npy", "model.npz", "model.gguf"])
def test_other_formats_are_not_taken_for_safetensors(name):
    Path("in").mkdir()
    path, values = Path("in", name), ramp(32, 32)
    if path.suffix == ".gguf":
        head = struct.pack("<4sIQQQ8sIQQIQ", b"GGUF", 3, 1, 0, 8, b"a.weight", 2, 32, 32, 0, 0)
        path.write_bytes(head.ljust(96, b"\0") + values.numpy().tobytes())
    elif path.suffix == ".pt":
        torch.save({"a.weight": values}, path)
    else:
        (np.save if path.suffix == ".npy" else np.savez)(path, values.numpy())
    run("compress", path, "-o", "archive.hansa")
    assert "holds no safetensors" in refusal()
    for source in path.rename("in/model.safetensors"), "in", "archive.hansa":
        assert "not a valid safetensors" in refusal(source=source)


def test_gpt_oss_blocks():
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    torch.manual_seed(0)
    blocks = torch.randint(256, (2, 1100, 33, 16), dtype=torch.uint8)
    scales = torch.randint(110, 130, blocks.shape[:3], dtype=torch.uint8)
    config = {"quantization_config": {"quant_method": "mxfp4", "modules_to_not_convert": ["lm_head"]}}
    write_model({"mlp.experts.down_proj_blocks": blocks, "mlp.experts.down_proj_scales": scales}, config)
    expected = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    assert torch.equal(dequantised()["mlp.experts.down_proj"], expected)


def test_modelopt_nvfp4_as_diffusers_reads_it():
    from diffusers.quantizers.bfl.utils import dequantize_nvfp4, quantize_nvfp4

    parts = quantize_nvfp4(ramp(128, 64))
    write_model(dict(zip(("a.weight", "a.weight_scale", "a.weight_scale_2"), parts, strict=True)))
    assert torch.equal(dequantised()["a.weight"], dequantize_nvfp4(*parts))


@pytest.mark.parametrize("preset", ["FP8", "FP8_DYNAMIC", "FP8_BLOCK", "MXFP4", "MXFP8", "NVFP4A16"])
def test_what_compressed_tensors_writes(preset):
    from compressed_tensors import ModelCompressor, quantization
    from compressed_tensors.quantization.utils import calculate_qparams

    model = torch.nn.Sequential(torch.nn.Linear(256, 256, bias=False)).bfloat16()
    quantization.apply_quantization_config(
        model, quantization.QuantizationConfig(config_groups={preset: ["Linear"]})
    )
    layer = model[0]
    layer.weight.data = ramp(256, 256).bfloat16()
    for name, each in layer.named_parameters():
        if "zero_point" in name or "global_scale" in name:
            each.data.fill_("global_scale" in name and 64)
    bounds = torch.rand(layer.weight_scale.shape) * 4 + 0.5
    layer.weight_scale.data = calculate_qparams(
        -bounds, bounds, layer.quantization_scheme.weights, getattr(layer, "weight_global_scale", None)
    )[0]
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    write_model(model.state_dict(), {})
    compressor.update_config("in")
    compressor.decompress_model(model)
    ((name, got),) = dequantised().items()
    assert name == "0.weight" and torch.allclose(got, layer.weight.float(), rtol=2**-7, atol=0)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "LlamaForCausalLM",
            {"by tensor": "right", "by block, as FP8": "right", "mxfp8": "right", "e4m3fn": "right"},
        ),
        ("MixtralForCausalLM", {"by channel": "right", "by block, as FP8": "right", "nvfp4": "in part"}),
        ("GraniteMoeForCausalLM", {"by channel": "in part", "by block, as FP8": "in part"}),
        ("DeepseekV3ForCausalLM", {"by block": "right", "mxfp4": "right"}),
        ("Qwen2_5_VLForConditionalGeneration", {"mxfp4": "right", "by block, as FP8": "right"}),
        ("T5ForConditionalGeneration", {"by channel": "right", "nvfp4": "right"}),
        ("JambaForCausalLM", {"by channel": "right"}),
        ("GPT2LMHeadModel", {"by channel": "refused", "float16": "right"}),
    ],
)
def test_a_part_of_the_sweep(here, name, expected):
    subject = sweep.transformers_subject(name, here)
    assert {form: subject.cell(sweep.FORMATS[form]) for form in expected} == expected


@pytest.mark.parametrize(("to", "dtype"), [("mxfp4", "float16"), ("mxfp8", "float32"), ("e4m3fn", "float32")])
def test_a_model_of_another_type_whose_config_names_none(to, dtype):
    model = tiny_models.build("BertForMaskedLM", {}).to(getattr(torch, dtype))
    model.save_pretrained("in")
    Path("in/config.json").write_text(json.dumps(config_of("in") | {"dtype": None}))
    cast(to)
    got, want = (
        each(tiny_models.TOKENS).logits.float() for each in (type(model).from_pretrained("out"), model)
    )
    assert sweep.distance(got, want) < 0.2


def test_the_sweep_tells_a_wrong_result(here):
    subject = sweep.transformers_subject("MixtralForCausalLM", here)
    hansa.cast_path("original", "cast", "nvfp4", ignore_loader=True)
    with pytest.raises(AssertionError):
        subject.check(sweep.FORMATS["nvfp4"])


def swap_nibbles(tensors, layer, _):
    codes = tensors[f"{layer}.weight_packed"]
    codes.copy_(codes << 4 | codes >> 4)


def reverse_scales(tensors, layer, _):
    tensors[f"{layer}.weight_scale"] = tensors[f"{layer}.weight_scale"].flip(0)


def lose_global_scale(tensors, layer, _):
    tensors[f"{layer}.weight_global_scale"].fill_(1)


def ignore_a_scaled_layer(_, layer, settings):
    settings.get("ignore", settings.get("modules_to_not_convert")).append(layer)


def ignore_nothing(_, __, settings):
    settings.get("ignore", settings.get("modules_to_not_convert")).clear()


@pytest.mark.parametrize(
    ("form", "spoil"),
    [
        ("mxfp4", swap_nibbles),
        ("mxfp4", reverse_scales),
        ("nvfp4", lose_global_scale),
        ("nvfp4", ignore_a_scaled_layer),
        ("by channel", ignore_nothing),
        ("by block, as FP8", ignore_a_scaled_layer),
    ],
)
def test_the_sweep_tells_one_wrong_layer(here, form, spoil):
    subject, form = sweep.transformers_subject("LlamaForCausalLM", here), sweep.FORMATS[form]
    hansa.cast_path("original", "cast", form.to, scale=form.scale)
    with hansa.safe_open("cast/model.safetensors", "pt") as file:
        tensors, config = {name: each.clone() for name, each in file.get_tensors().items()}, config_of("cast")
    spoil(tensors, "model.layers.1.self_attn.q_proj", config["quantization_config"])
    write_model(tensors, config, "cast", {"format": "pt"})
    with pytest.raises(AssertionError, match=r"q_proj|lm_head"):
        subject.check(form)


@pytest.mark.parametrize("form", ["by channel", "by block, as FP8"])
def test_kept_layers_are_ignored_by_their_loaded_names(here, form):
    subject = sweep.transformers_subject("LlavaForConditionalGeneration", here)
    assert (
        subject.cell(sweep.FORMATS[form], keep=[r"vision.*\.0\.self_attn", r"language.*\.1\.mlp"]) == "right"
    )


@pytest.mark.parametrize(
    "name",
    [
        "ViTForImageClassification",
        "RTDetrForObjectDetection",
        "Zamba2ForCausalLM",
        "RfDetrForObjectDetection",
        "Llama4ForConditionalGeneration",
        "MllamaForConditionalGeneration",
    ],
)
def test_configs_fit_renamed_and_tied_layers(name):
    assert not [fault for model in structures.describe(name) for fault in names.all_faults(model)]


def test_diffusers_loads_a_plain_cast_and_is_given_no_scales(here):
    subject = sweep.Subject(*next(tiny_models.diffusers_models()), here)
    assert [subject.cell(sweep.FORMATS[form]) for form in ("float16", "by channel")] == ["right", "refused"]
