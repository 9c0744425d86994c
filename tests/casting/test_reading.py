"""Every tensor and setting of the input is understood, or named in a refusal."""

import json
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import hansa
from casting.folders import LAYER, cast, config_of, dequantised, marker, refusal, write_model
from helpers import uneven_weights, weights

pytestmark = pytest.mark.usefixtures("here")
WEIGHT = f"{LAYER}.weight"
ONE = np.ones((), np.float32)
FP8 = ml_dtypes.float8_e4m3fn


def tiled(side, shape=(192, 192), name=WEIGHT, ending="_scale_inv"):
    q = hansa.quantize(uneven_weights(shape), "e4m3fn", scale="block", block=(side, side))
    return {name: q.elements, name + ending: q.scales}, hansa.dequantize(q)


def fp8(ending=".weight_scale"):
    q = hansa.quantize(uneven_weights((64, 64)), "e4m3fn")
    return {WEIGHT: q.elements, LAYER + ending: q.scales}, hansa.dequantize(q)


def deepseek(**changes):
    return {"quantization_config": {"quant_method": "fp8", "weight_block_size": [96, 96]} | changes}


def group(side, *targets, **changes):
    numbers = {"type": "float", "num_bits": 8, "strategy": "block", "block_structure": [side, side]}
    return {"targets": targets, "weights": numbers | changes}


def groups(*each, **changes):
    listed = {f"group_{i}": one for i, one in enumerate(each)}
    return {"quantization_config": {"quant_method": "compressed-tensors", "config_groups": listed} | changes}


@pytest.mark.parametrize(
    "config",
    [
        deepseek(),
        {"parts": [{"a": 1}, deepseek()]},
        deepseek() | {"_pre_quantization_dtype": "float16", "quantization": "FP8"},
        {"thinker_config": {"text_config": deepseek()}},
        deepseek(weight_block_size=[96.0, "96"], quant_method="FP8"),
        {"compression_config": groups(group(96, "Linear"))["quantization_config"]},
        groups(group(0, "Linear", block_structure="96x96"), transform_config={}),
        groups(group(32, "Linear"), group(96, "other")),
        groups(group(128, "Linear"), group(96, r"re:.*layers\.\d+\.mlp\.(?:up|gate)_proj$")),
        groups(group(128, "re:.*"), group(96, LAYER)),
        groups(group(128, "re:.*self_attn"), group(96, "Linear")),
    ],
)
def test_tiles_are_the_configs_wherever_it_keeps_them(config):
    tensors, expected = tiled(96)
    write_model(tensors, config)
    assert np.array_equal(dequantised()[WEIGHT], expected)
    assert "quant" not in json.dumps(config_of("back"))
    cast("float32", source="in/model.safetensors", out="lone")
    assert np.array_equal(hansa.load_file("lone")[WEIGHT], expected)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({}, "do not tell the size"),
        (deepseek(weight_block_size=[64, 64]), "do not fit the config's tiles of 64 by 64"),
        *((deepseek(weight_block_size=odd), "'weight_block_size'") for odd in ([96.5, 96], [96], 96, "9 6")),
        ({"a": deepseek(), "b": deepseek(weight_block_size=[128, 128])}, "several sizes"),
        (groups(group(128, "Linear"), group(96, "re:(?!lm_head).*")), "several sizes"),
        (deepseek(rotate=True), "'rotate'"),
        (deepseek(quant_method="gptq"), "'quant_method' is 'gptq'"),
        (deepseek(expert_dtype="fp4"), "'expert_dtype' is 'fp4'"),
        ({"quantization_config": "fp8"}, "'quantization_config' is 'fp8'"),
        ({"quantization": {"bits": 4}}, "'bits'"),
        (groups(group(96, "Linear"), transform_config={"config_groups": {"R1": {}}}), "'transform_config'"),
        (groups(group(96, "Linear"), sparsity_config={"format": "sparse-bitmask"}), "'sparsity_config'"),
        (groups(group(96, "Linear", symmetric=False)), "'symmetric'"),
        (groups(group(96, "Linear", type="int")), "'type' is 'int'"),
        (groups(group(96, "Linear", actorder="group")), "'actorder'"),
    ],
)
def test_a_setting_that_is_not_understood_is_named(config, words):
    write_model(tiled(96)[0], config)
    assert words in refusal()


def test_shapes_alone_decide_where_they_allow_one_reading():
    tensors, expected = tiled(64, (256, 160))
    write_model(tensors, {})
    assert np.array_equal(dequantised()[WEIGHT], expected)
    write_model(tiled(96, ending="_scale")[0], folder="lone")
    assert "config.json" in refusal(source="lone/model.safetensors")
    write_model(tensors | {f"{WEIGHT}_scale_inv": np.ones((2, 6), np.float32)}, deepseek())
    assert "do not fit" in refusal()


def test_the_usual_tiles_are_assumed_only_if_the_whole_file_can_have_them():
    tensors, expected = tiled(128)
    write_model(tensors)
    assert np.array_equal(dequantised()[WEIGHT], expected)
    write_model(tiled(96)[0] | tiled(96, (384, 384), "other.weight")[0])
    assert f"'{WEIGHT}': its scales do not tell" in refusal()


def ramped(shape):
    rows, columns = (np.logspace(-0.7, 0.7, side, dtype=np.float32) for side in shape)
    return weights(shape, np.float32) * np.outer(rows, columns)


@pytest.mark.parametrize(
    ("shape", "other"),
    [((192, 192), (96, 96)), ((192, 384), (96, 128)), ((200, 200), (100, 100)), ((960, 1200), (120, 120))],
)
@pytest.mark.parametrize(("kind", "ending"), [("e4m3fn", "_scale_inv"), ("e5m2", "_scale")])
def test_the_values_tell_the_usual_tiles_from_others_of_the_same_count(shape, other, kind, ending):
    """In a ramp the largest values lie in a corner, so that tiles of either size hold the top code."""
    usual, odd = (
        hansa.quantize(ramped(shape), kind, scale="block", block=each) for each in ((128, 128), other)
    )
    assert usual.scales.shape == odd.scales.shape
    write_model({WEIGHT: usual.elements, WEIGHT + ending: usual.scales})
    assert np.array_equal(dequantised()[WEIGHT], hansa.dequantize(usual))
    write_model({WEIGHT: odd.elements, WEIGHT + ending: odd.scales})
    assert "do not tell the size" in refusal()


def test_tiles_that_lack_the_top_code_are_not_the_usual_ones():
    q = hansa.quantize(weights((960, 960)), "e4m3fn", scale="block", block=(120, 120))
    write_model({WEIGHT: q.elements, f"{WEIGHT}_scale_inv": q.scales})
    assert "do not tell the size" in refusal()


@pytest.mark.parametrize("seed", range(8))
def test_uneven_rows_are_not_taken_for_a_step(seed):
    random = np.random.default_rng(seed)
    values = weights((240, 240), np.float32, seed) * np.outer(
        *np.exp2(random.uniform(-2, 2, (2, 240)), dtype="f4")
    )
    q = hansa.quantize(values, "e4m3fn", scale="block")
    write_model({WEIGHT: q.elements, f"{WEIGHT}_scale_inv": q.scales})
    assert np.array_equal(dequantised()[WEIGHT], hansa.dequantize(q))


def test_a_tile_of_zeros_is_no_evidence():
    values = ramped((192, 192))
    values[128:, :128] = 0
    q = hansa.quantize(values, "e4m3fn", scale="block")
    write_model({WEIGHT: q.elements, f"{WEIGHT}_scale_inv": q.scales})
    assert np.array_equal(dequantised()[WEIGHT], hansa.dequantize(q))


def test_tiles_that_shapes_do_not_tell_are_recorded():
    values = uneven_weights((192, 192))
    write_model({WEIGHT: values})
    lone = "in/small.safetensors"
    cast("e4m3fn", "--scale", "block", source="in/model.safetensors", out=lone)
    Path("in/config.json").write_text(json.dumps(deepseek()))
    assert np.array_equal(dequantised(lone)[WEIGHT], tiled(128)[1])
    assert not hansa.safe_open("back").metadata()
    for record in '{"rows": 64, "columns": 64}', '{"rows": 128}':
        write_model(tiled(128)[0], metadata={"hansa.tile": record})
        assert "'hansa.tile'" in refusal(source="in/model.safetensors")


def test_an_index_that_was_left_behind_is_left_out():
    write_model({WEIGHT: weights((4, 4))}, {})
    index = {
        "weight_map": {WEIGHT: "model-00001-of-00002.safetensors", "b": "model-00002-of-00002.safetensors"}
    }
    Path("in/model.safetensors.index.json").write_text(json.dumps(index))
    assert list(dequantised()) == [WEIGHT]
    assert sorted(os.listdir("back")) == ["config.json", "model.safetensors"]
    os.rename("in/model.safetensors", "in/model-00001-of-00002.safetensors")
    assert "'model-00002-of-00002.safetensors' that this index lists is missing" in refusal()


def test_a_broken_config_matters_only_to_a_file_that_may_be_scaled():
    write_model({WEIGHT: weights((4, 4))})
    Path("in/config.json").write_text("{")
    assert cast("float16", source="in/model.safetensors")["tensors"]
    write_model(fp8()[0])
    assert "config.json: this is not valid JSON" in refusal(source="in/model.safetensors")


@pytest.mark.parametrize("shape", [(3,), (3, 1, 1), (3, 70, 1), (3, 70), (3, 1, 64)])
def test_experts_in_one_tensor(shape):
    name, codes = "model.layers.0.mlp.experts.down_proj", (weights((3, 70, 64)) * 999).astype(FP8)
    scales = np.random.default_rng(0).uniform(1, 2, shape).astype(np.float32)
    write_model({name: codes, f"{name}_scale": scales, f"{name}_input_scale": np.ones(3, np.float32)})
    back = dequantised()
    assert list(back) == [name]
    assert np.array_equal(back[name], codes.astype("f4") * scales.reshape(*shape, *[1] * (3 - len(shape))))


def test_experts_in_one_tensor_have_a_global_scale_each():
    each = [hansa.quantize(weights((20, 32), seed=i) * (i + 1), "nvfp4") for i in range(3)]
    stored = {
        "up": np.frombuffer(b"".join(q.elements.tobytes() for q in each), np.uint8).reshape(3, 20, 16),
        "up_scale": np.stack([q.scales for q in each]),
        "up_scale_2": np.float32([q.global_scale for q in each]),
    }
    write_model(stored)
    assert np.array_equal(dequantised()["up"], np.stack([hansa.dequantize(q) for q in each]))


def test_a_smoothing_scale_goes_into_the_columns():
    (tensors, values), smoothing = fp8(), np.linspace(0.5, 2, 64, dtype=np.float32)
    write_model(tensors | {f"{LAYER}.pre_quant_scale": smoothing})
    assert {name: each.tolist() for name, each in dequantised().items()} == {
        WEIGHT: (values * smoothing).tolist()
    }


def test_nothing_of_the_old_format_survives():
    tensors, values = fp8(".scale_weight")
    old = [f"{LAYER}.scale_input", f"{LAYER}.k_scale", "model.attention.v_scale", "model.scaled_fp8"]
    own = {"model.attention.q_scale": weights(8, np.float32), f"{LAYER}.bias": weights(64, np.float32)}
    zero = {f"{WEIGHT}_zero_point": np.zeros(1, FP8)}
    write_model(
        tensors | dict.fromkeys(old, ONE) | own | zero,
        {"a": 1} | groups(),
        metadata={"by": "me", "quantization": "fp8"},
    )
    Path("in/hf_quant_config.json").write_text('{"producer": {}, "quantization": {"quant_algo": "FP8"}}')
    for name in "recipe.yaml", "README.md":
        Path("in", name).write_text("FP8")
    assert sorted(cast("float32")["dropped"]) == sorted([*old, *zero])
    assert (sorted(os.listdir("out")), config_of()) == (
        ["README.md", "config.json", "model.safetensors"],
        {"a": 1},
    )
    with hansa.safe_open("out/model.safetensors") as file:
        assert (set(file.keys()), file.metadata()) == ({WEIGHT, *own}, {"by": "me"})
        assert np.array_equal(file.get_tensor(WEIGHT), values)


CODES = weights((64, 64), FP8)
BYTES = np.ones((64, 32), np.uint8)


@pytest.mark.parametrize(
    ("tensors", "named"),
    [
        ({"a.weight": CODES, "a.weight_quantizer.scale": ONE}, "a.weight_quantizer.scale"),
        ({"a.weight": CODES, "a.alpha": ONE}, "a.alpha"),
        ({"a.weight": CODES, "a.scale": ONE}, "a.scale"),
        ({"a.weight": CODES, "a.weight_scale": np.ones(5, np.float32)}, "a.weight_scale"),
        ({"a.weight._data": CODES, "a.weight._scale": ONE}, "a.weight._scale"),
        ({"a.w": CODES, "a.w_s": ONE}, "a.w_s"),
        ({"a.weight": CODES, "a.weight_scale": ONE, "a.weight_zero_point": ONE}, "a.weight_zero_point"),
        ({"a.weight": CODES, "a.weight_scale": ONE, "a.svd_up": weights((64, 4))}, "a.svd_up"),
        ({"a.weight": CODES, "a.weight_scale": ONE, "b.weight": CODES}, "b.weight"),
        ({"a.weight": BYTES, "a.weight_scale": weights((64, 4), FP8)}, "a.weight_scale"),
        ({"a.weight": BYTES, "a.weight.absmax": np.ones(64, np.float32)}, "a.weight.absmax"),
        ({"a.weight": BYTES.view(np.uint32), "a.scales": weights((64, 1))}, "a.scales"),
        ({"a.qweight": BYTES.view(np.int32)}, "a.qweight"),
        ({"a.weight": weights((4, 4)), "a.weight_scale": ONE}, "a.weight_scale"),
        ({"a.weight": weights((4, 4)), "a.pre_quant_scale": weights(4)}, "a.pre_quant_scale"),
        ({"a.weight": weights((4, 4)), "a.weight_quantizer._amax": ONE}, "a.weight_quantizer._amax"),
        ({"a.weight": weights((4, 4)), "a.smooth_scale": weights(4)}, "a.smooth_scale"),
        ({"a.trellis": np.ones((2, 2, 48), np.int16), "a.suh": weights(32)}, "a.trellis"),
        ({"a.up_scales": np.ones((2, 2, 2), np.uint8)}, "a.up_scales"),
    ],
)
def test_a_tensor_that_is_not_explained_is_named(tensors, named):
    write_model(tensors)
    message = refusal()
    assert f"model.safetensors: tensor '{named}'" in message and "--as-stored" in message
    cast("float32", "--as-stored")
    assert np.array_equal(hansa.load_file("out/model.safetensors")[named], tensors[named])


@pytest.mark.parametrize("name", ["norm.weight_dequant_scale", "norm.w_absmax"])
def test_a_vector_of_codes_is_not_taken_for_values(name):
    write_model({"norm.weight": weights(64, FP8), name: ONE})
    assert f"'{name}': it looks like a scale" in refusal()
    write_model({"norm.weight": weights(64, FP8), "norm.running_var": ONE})
    assert dequantised()["norm.running_var"] == 1


def test_plain_models_are_not_taken_for_scaled_ones():
    tensors = {
        "h.0.attn.bias": np.ones((1, 1, 4, 4), np.uint8),
        "h.0.attn.masked_bias": ONE,
        "h.0.attn.k_scale": ONE,
        "h.0.gate.weight": weights((4, 4)),
        "h.0.gate.e_score_correction_bias": weights(4, np.float32),
        "h.0.gate.temperature": weights(4),
        "tokens": np.ones((2, 2), np.int32),
        "tokens_reward": ONE,
    }
    write_model(tensors)
    cast("e4m3fn")
    assert dequantised("out").keys() == tensors.keys()


@pytest.mark.parametrize("kind", ["e4m3fn", "e5m2"])
@pytest.mark.parametrize("scale", ["tensor", "channel", "block"])
def test_codes_are_told_from_weights_wherever_their_scales_lie(kind, scale):
    q = hansa.quantize(ramped((384, 256)), kind, scale=scale)
    write_model({WEIGHT: q.elements, "multipliers.0": q.scales})
    assert f"'{WEIGHT}': its values fill the range" in refusal()
    assert cast("float32", "--as-stored")["tensors"]


@pytest.mark.parametrize(("factor", "outlier"), [(1, 0), (50, 1e9), (1000, 0), (1e6, 0)])
def test_a_plain_cast_that_clipped_is_not_taken_for_codes(factor, outlier):
    values = weights((64, 64), np.float32) * factor
    values[0, 0] = outlier
    write_model({WEIGHT: values})
    cast("e4m3fn", "--saturate")
    assert np.array_equal(dequantised("out")[WEIGHT], values.clip(-448, 448).astype(FP8).astype("f4"))


def test_a_comfy_file_must_mark_each_layer_that_is_in_blocks():
    q = hansa.quantize(weights((128, 128)), "mxfp8")
    marked = {f"{LAYER}.comfy_quant": marker(format="float8_e4m3fn")}
    write_model(fp8()[0] | marked | {"a.weight": q.elements, "a.weight_scale": q.scales})
    assert "'a.weight': this model is ComfyUI's, but no marker" in refusal()


def test_comfy_experts_have_a_scale_each():
    codes, scales = (weights((3, 8, 16)) * 999).astype(FP8), np.float32([1, 2, 3])
    held = marker(format="float8_e4m3fn", num_experts=3)
    write_model({"up.weight": codes, "up.weight_scale": scales, "up.comfy_quant": held})
    assert np.array_equal(dequantised()["up.weight"], codes.astype("f4") * scales[:, None, None])


def test_scales_in_the_metadata_or_in_another_shard_are_missed():
    write_model({WEIGHT: CODES}, metadata={"weight_scales": "[2.5]"})
    assert "'weight_scales'" in refusal()
    name = "model-00001-of-00002.safetensors"
    write_model({WEIGHT: CODES}, folder="part", name=name)
    for source in "part", f"part/{name}":
        assert "cast the folder" in refusal(source=source)
    write_model({f"{WEIGHT}_scale": ONE * 2}, folder="part", name=name.replace("1", "2"))
    cast("float32", source="part")
    assert np.array_equal(hansa.load_file(f"out/{name}")[WEIGHT], CODES.astype("f4") * 2)


@pytest.mark.parametrize(
    ("scheme", "ending", "bad"),
    [
        ("e4m3fn --scale channel", "weight_scale", np.nan),
        ("e4m3fn --scale block", "weight_scale_inv", np.inf),
        ("mxfp4", "weight_scale", 255),
        ("nvfp4", "weight_scale", np.nan),
        ("nvfp4", "weight_global_scale", 0),
        ("hifloat4", "scale", 255),
    ],
)
def test_a_scale_that_is_no_number_is_reported(scheme, ending, bad):
    write_model({WEIGHT: weights((4, 64))})
    cast(*scheme.split())
    with hansa.safe_open("out/model.safetensors") as file:
        tensors = file.get_tensors()
    tensors[f"{LAYER}.{ending}"].flat[0] = bad
    write_model(tensors)
    assert f"a scale in '{LAYER}.{ending}' is NaN" in refusal()
    assert cast("float32", "--as-stored")["tensors"][0]["values"] < 4 * 64


@pytest.mark.parametrize(
    ("held", "words"),
    [
        (marker(format="int8_tensorwise"), "format 'int8_tensorwise'"),
        (marker(format="float8_e4m3fn", convrot=True), "setting 'convrot'"),
        (marker(format="nvfp4"), "lacks the scales"),
        (marker(format="nvfp4")[:-1], "cannot be read"),
    ],
)
def test_comfy_markers_that_are_not_understood(held, words):
    write_model(fp8()[0] | {f"{LAYER}.comfy_quant": held})
    assert words in refusal()
