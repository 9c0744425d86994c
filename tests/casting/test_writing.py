"""What a cast writes suits the model's loader, or the cast is refused."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import hansa
from casting.folders import LAYER, cast, config_of, marker, reasons, refusal, write_model
from helpers import run, snapshot, weights

pytestmark = pytest.mark.usefixtures("here")
BLOCK = "model.layers.0"
LLAMA = {"model_type": "llama"}
CHANNEL = "e4m3fn", "--scale", "channel"
FUSED = [
    [f"{BLOCK}.self_attn.{name}_proj" for name in "qkv"],
    [f"{BLOCK}.mlp.{name}_proj" for name in ("gate", "up")],
    [f"model.layers.1.self_attn.{name}" for name in ("q_a_proj", "kv_a_proj_with_mqa")],
    *([f"model.layers.1.mlp.experts.{i}.{name}" for name in ("w1", "w3")] for i in range(2)),
    [f"model.layers.2.mlp.{name}" for name in ("w1", "w2")],
]
ALONE = [f"{BLOCK}.self_attn.o_proj", *(f"model.layers.1.mlp.experts.{i}.w2" for i in range(2))]
LAYERS = [*(name for family in FUSED for name in family), *ALONE]


def matrices(layers, shape=(128, 128)):
    return {f"{name}.weight": weights(shape, np.float32, i) * (i + 1) for i, name in enumerate(layers)}


def test_fused_layers_share_a_global_scale_across_shards():
    tensors = matrices(LAYERS)
    for number in range(2):
        write_model(
            dict(list(tensors.items())[number::2]), name=f"model-0000{number + 1}-of-00002.safetensors"
        )
    assert min(each["snr_db"] for each in cast("nvfp4")["tensors"]) > 20
    stored = {name: each for path in Path("out").iterdir() for name, each in hansa.load_file(path).items()}
    for family in *FUSED, *([name] for name in ALONE):
        largest = max(np.abs(tensors[f"{name}.weight"]).max() for name in family)
        (shared,) = {stored[f"{name}.weight_global_scale"].item() for name in family}
        assert shared == pytest.approx(2688 / largest)
    assert "other shards" in refusal("nvfp4", source="in/model-00001-of-00002.safetensors")


def test_what_loaders_join_is_kept_together():
    write_model(matrices(LAYERS), {})
    kept = reasons(cast("mxfp4", "--keep", r"k_proj|experts\.1\.w2"))
    assert set(kept) == {*FUSED[0], *(name for name in LAYERS if ".experts." in name)}
    assert sorted(kept.values()) == ["fused"] * 7 + ["requested"] * 2
    assert {*FUSED[0], "model.layers.1.mlp.experts"} <= set(config_of()["quantization_config"]["ignore"])


@pytest.mark.parametrize(
    ("options", "layers", "strategy"),
    [
        (CHANNEL, FUSED[0], None),
        (CHANNEL, LAYERS, "token"),
        (["mxfp8"], FUSED[0], "group"),
        (["mxfp4"], LAYERS, None),
    ],
)
def test_inputs_are_scaled_where_servers_need_that(options, layers, strategy):
    write_model(matrices(layers), LLAMA)
    cast(*options)
    inputs = config_of()["quantization_config"]["config_groups"]["group_0"]["input_activations"]
    assert (inputs and (inputs["strategy"], inputs["dynamic"])) == (strategy and (strategy, True))


def test_experts_stay_where_transformers_would_misread_them():
    write_model(matrices(LAYERS), {"model_type": "mixtral"})
    assert reasons(cast("nvfp4")) == {name: "loader" for name in LAYERS if ".experts." in name}
    assert not cast("nvfp4", "--ignore-loader")["kept"]


def test_experts_that_load_only_while_they_are_scaled_are_refused():
    write_model(matrices([f"{BLOCK}.feed_forward.experts.0.down_proj"]), {"model_type": "llama4_text"})
    cast(*CHANNEL, "--ignore-loader", out="scaled")
    assert re.search("experts in one tensor.*--ignore-loader", refusal(source="scaled"))
    assert cast("bfloat16", "--ignore-loader", source="scaled")["tensors"]


def test_only_whole_tiles_are_scaled_for_a_loader():
    ragged = (
        matrices([f"{BLOCK}.mlp.down_proj"], (192, 128))
        | matrices(FUSED[0][:1])
        | matrices(FUSED[0][1:], (64, 128))
    )
    write_model(ragged, LLAMA)
    assert re.search("not whole tiles.*--ignore-loader", refusal("e4m3fn", "--scale", "block"))
    write_model(ragged | matrices([f"{BLOCK}.self_attn.o_proj"], (64, 256)))
    assert sorted(reasons(cast("e4m3fn", "--scale", "block")).values()) == [
        "fused",
        "unfit",
        "unfit",
        "unfit",
    ]


def test_an_unknown_architecture_has_only_its_usual_layers_scaled():
    write_model(matrices([LAYER, f"{BLOCK}.mlp.table", "projector.fc1"]), {"model_type": "tomorrow"})
    assert [each["name"] for each in cast(*CHANNEL)["tensors"]] == [f"{LAYER}.weight"]


@pytest.mark.parametrize(
    ("config", "options", "words"),
    [
        (LLAMA, ["hifloat4"], "cannot read scaled hifloat4"),
        (LLAMA, ["e5m2", "--scale", "channel"], "cannot read scaled float8_e5m2"),
        (LLAMA, ["hifloat8"], "cannot read hifloat8"),
        ({"model_type": "llama4_text"}, ["mxfp4"], "transformers cannot load"),
        ({"_class_name": "FluxTransformer2DModel"}, CHANNEL, "diffusers would ignore the scales"),
        ({"architecture": "vit_base_patch16_224"}, CHANNEL, "timm would ignore the scales"),
    ],
)
def test_what_would_not_load_is_refused_unless_that_is_overridden(config, options, words):
    write_model(matrices([LAYER]), config)
    assert re.search(f"{words}.*--ignore-loader", refusal(*options))
    with pytest.raises(hansa.UnsupportedError, match="ignore_loader=True"):
        hansa.cast_path("in", "out", options[0], scale=options[2] if options[1:] else None)
    assert cast(*options, "--ignore-loader")["tensors"]


def test_transposed_layers_and_comfy_files_are_not_scaled():
    write_model(matrices(["h.0.attn.c_attn", "h.0.mlp.c_fc"]), {"model_type": "gpt2"})
    assert "no layer that its loader" in refusal(*CHANNEL)
    q = hansa.quantize(weights((32, 32)), "e4m3fn")
    comfy = {
        "a.weight": q.elements,
        "a.weight_scale": q.scales,
        "a.comfy_quant": marker(format="float8_e4m3fn"),
    }
    write_model(comfy, folder="comfy")
    assert "ComfyUI" in refusal("nvfp4", source="comfy/model.safetensors")


def test_each_part_of_a_folder_is_treated_on_its_own_terms():
    for folder in "in", "in/draft":
        write_model(matrices([LAYER]), LLAMA, folder)
    write_model(matrices([LAYER]), name="consolidated.safetensors")
    write_model(matrices([f"{LAYER}.lora_A"]), name="adapter_model.safetensors")
    write_model(matrices(["linear"]), {"in_features": 128}, "in/2_Dense")
    write_model({}, {"in_features": 128}, "in/3_Dense", name="pytorch_model.bin")
    for name in "pytorch_model.bin", "pytorch_model.bin.index.json", "sparse_linear.pt":
        Path("in", name).write_text("{}")
    run("compress", "in")
    before = snapshot(Path("in"))
    for source in "in", "in.hansa":
        assert len(cast(*CHANNEL, source=source, out=f"{source}-out")["tensors"]) == 2
        after = snapshot(Path(f"{source}-out"))
        changed = {
            name for name in before if after.get(name) != before[name] and not name.endswith("/config.json")
        }
        assert changed == {
            "config.json",
            "model.safetensors",
            "draft/model.safetensors",
            "pytorch_model.bin",
            "pytorch_model.bin.index.json",
        }
        assert not os.path.exists(f"{source}-out/pytorch_model.bin")
        assert config_of(f"{source}-out/2_Dense") == {"in_features": 128}
        assert config_of(f"{source}-out/draft") == config_of(f"{source}-out")
    Path("in/model_index.json").write_text("{}")
    assert "diffusers would ignore" in refusal(*CHANNEL)


@pytest.mark.parametrize(
    ("config", "to", "kept"),
    [
        (None, "bfloat16", ["bias"]),
        ({"dtype": "float32"}, "bfloat16", ["bias"]),
        ({"dtype": "bfloat16"}, "float16", ["bias", "router", "wo", "time"]),
        ({"model_type": "deepseek_v3"}, "bfloat16", ["bias", "router"]),
        ({"model_type": "t5"}, "float16", ["bias", "wo"]),
        ({"model_type": "t5"}, "bfloat16", ["bias"]),
        ({"_class_name": "WanTransformer3DModel"}, "bfloat16", ["bias", "time"]),
        ({"dtype": "bfloat16"}, "float64", []),
    ],
)
def test_float32_stays_where_the_model_wants_it(config, to, kept):
    names = {
        "bias": f"{BLOCK}.mlp.gate.e_score_correction_bias",
        "router": f"{BLOCK}.mlp.gate.weight",
        "wo": f"{BLOCK}.wo.weight",
        "time": "condition.time_embedder.bias",
    }
    wide = weights((2, 2), np.float32)
    write_model(dict.fromkeys(names.values(), wide) | {f"{LAYER}.weight": weights((8, 8))}, config)
    assert {each["name"]: each["reason"] for each in cast(to)["kept"]} == {
        names[key]: "float32" for key in kept
    }
    assert all(np.array_equal(hansa.load_file("out/model.safetensors")[names[key]], wide) for key in kept)


def test_a_config_that_says_16_bits_of_a_float32_model_keeps_nothing():
    write_model(matrices([LAYER]), {"dtype": "bfloat16"})
    assert not cast("bfloat16")["kept"]


def test_the_report_is_short_and_ends_in_a_verdict():
    write_model(matrices(LAYERS) | {"norm.weight": weights(4)})
    short, full = (
        run("cast", "in", "-fo", "out", "--to", "mxfp4", *more).stdout.decode() for more in ([], ["--all"])
    )
    worst = [each["name"] for each in cast("mxfp4")["tensors"]]
    assert [re.findall(r"^model\S+", text, re.M) for text in (short, full)] == [worst[:10], worst]
    assert ("norm.weight" in short, "norm.weight" in full) == (False, True)
    assert re.search(
        r"and 6 more.*took 1\.1 MB, and now take 14\d\.\d kB.*\nLarge loss.*perplexity", short, re.S
    )
    assert cast("mxfp4")["size"] == {
        key: os.path.getsize(f"{folder}/model.safetensors")
        for key, folder in (("before", "in"), ("after", "out"))
    }


@pytest.mark.parametrize(
    ("options", "loss"),
    [
        (["float64"], "none"),
        (["bfloat16"], "negligible"),
        (CHANNEL, "small"),
        (["nvfp4"], "large"),
        (["e2m1"], "severe"),
    ],
)
def test_verdicts(options, loss):
    write_model(matrices([LAYER]))
    assert cast(*options)["verdict"]["loss"] == loss


def test_a_matrix_that_would_become_zero_is_refused():
    write_model({"embeddings.weight": weights((8, 8)) / 99, "bias": weights(8) / 99}, LLAMA)
    assert re.search("'embeddings.weight': most of its values would become zero.*--keep", refusal("e4m3fn"))
    assert cast("e4m3fn", "--keep", "embeddings")["summary"]["underflowed"] == 8


def test_one_ruined_tensor_decides_the_verdict():
    write_model({"large": weights((64, 64)) * 99, "small": weights(4) / 99})
    report = cast("e4m3fn")
    assert (report["summary"]["snr_db"] > 30, report["verdict"]["loss"]) == (True, "severe")


@pytest.mark.parametrize(
    ("to", "words"),
    [
        ("FP8", "choose from float8_e4m3fn"),
        ("fp4", "choose from nvfp4, mxfp4"),
        ("q4", "nvfp4.*bfloat16.*float8_e3m4"),
    ],
)
def test_a_vague_or_unknown_type_gets_the_choices(to, words):
    assert re.search(words, run("cast", "in", "-o", "out", "--to", to, expect=2).stderr)
