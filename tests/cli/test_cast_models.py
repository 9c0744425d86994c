import json
import os
import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors

import hansa
from helpers import HANSA, header_of, info, refused, run, snapshot, uneven_weights, weights, with_length

UP = "model.layers.0.mlp.up_proj.weight"
OTHERS = "model.embed_tokens.weight", "lm_head.weight", "model.layers.0.mlp.gate.weight"


@pytest.fixture
def tensors(here):
    made = {name: weights((40, 64), seed=seed) for seed, name in enumerate(OTHERS)}
    made |= {UP: uneven_weights((3001, 448)), "model.norm.weight": weights(64), "steps": np.arange(5)}
    made["model.layers.0.odd.weight"] = weights((5, 50), np.float32)
    hansa.save_file(made, "model.safetensors", {"format": "pt"})
    return made


def cast(source, target, out, *options):
    return json.loads(run("cast", source, "--to", target, "-o", out, "--json", *options).stdout)


def contents(path):
    return {name: each.tobytes() for name, each in hansa.load_file(path).items()}


@pytest.mark.parametrize("target", ["float16", "float32", "float8_e5m2", "hifloat8", "e2m1", "e1m2"])
def test_a_plain_cast_and_back(tensors, target):
    report = cast("model.safetensors", target, "out", "--keep", "^lm_", "--keep", "norm")
    kept = {"steps", "lm_head.weight", "model.norm.weight"}
    assert {each["name"] for each in report["kept"]} == kept
    expected = {name: each if name in kept else hansa.cast(each, target) for name, each in tensors.items()}
    assert contents("out") == {name: each.tobytes() for name, each in expected.items()}
    with safetensors.safe_open("out", "np") as file:
        assert file.metadata()["format"] == "pt"
        assert ("hansa.dtypes" in file.metadata()) == (target in ("hifloat8", "e1m2"))
    cast("out", "float32", "back")
    assert contents("back")[UP] == hansa.cast(expected[UP], "float32").tobytes()
    assert hansa.safe_open("back").metadata() == {"format": "pt"}


FORMATS = [
    ("e4m3fn", {"scale": "tensor"}, {"weight": "F8_E4M3", "weight_scale": "F32"}),
    ("e5m2", {"scale": "channel"}, {"weight": "F8_E5M2", "weight_scale": "F32"}),
    ("e4m3fn", {"scale": "block"}, {"weight": "F8_E4M3", "weight_scale_inv": "F32"}),
    ("hifloat8", {"scale": "channel"}, {"weight": "U8", "weight_scale": "F32"}),
    ("mxfp8", {}, {"weight": "F8_E4M3", "weight_scale": "U8"}),
    ("mxfp6", {"rule": "ceil"}, {"weight": "F6_E2M3", "weight_scale": "U8"}),
    ("mxfp4", {}, {"weight_packed": "U8", "weight_scale": "U8"}),
    ("mxfp4_e1m2", {}, {"weight": "U8", "weight_scale": "U8"}),
    ("nvfp4", {}, {"weight_packed": "U8", "weight_scale": "F8_E4M3", "weight_global_scale": "F32"}),
    ("hifloat4", {}, {"weight": "U8", "scale": "U8"}),
]


@pytest.mark.parametrize(("scheme", "options", "stored"), FORMATS)
def test_a_scaled_format_and_back(tensors, scheme, options, stored):
    flags = [f"--{key}={value}" for key, value in options.items()]
    report = cast("model.safetensors", scheme, "out.hansa", *flags)
    q, names = hansa.quantize(tensors[UP], scheme, **options), [UP.replace("weight", last) for last in stored]
    with hansa.safe_open("out.hansa") as file:
        assert [file.get_slice(name).get_dtype() for name in names] == list(stored.values())
        assert [file.get_tensor(name).tobytes() for name in names[:2]] == [
            q.elements.tobytes(),
            q.scales.tobytes(),
        ]
        assert all(file.get_tensor(name).tobytes() == tensors[name].tobytes() for name in (*OTHERS, "steps"))
    unfit = [each["name"] for each in report["kept"] if each["reason"] == "unfit"]
    assert unfit == ([] if "scale" in options else ["model.layers.0.odd.weight"])

    cast("out.hansa", "float32", "back")
    back = hansa.load_file("back")
    assert back.keys() == tensors.keys()
    assert np.allclose(back[UP], hansa.dequantize(q), rtol=3e-7 if scheme == "nvfp4" else 0, atol=0)
    values = tensors[UP].astype("f8")
    error = np.abs(back[UP] - values)
    (row,) = (each for each in report["tensors"] if each["name"] == UP)
    assert row["snr_db"] == pytest.approx(10 * np.log10((values**2).sum() / (error**2).sum()))
    assert (row["max_error"], row["underflowed"]) == (error.max(), ((back[UP] == 0) & (values != 0)).sum())
    assert (row["overflowed"] > 0) == (scheme in ("mxfp8", "mxfp4", "mxfp4_e1m2", "hifloat4"))

    cast("out.hansa", "e4m3fn", "direct", "--scale", "block", "--keep", "odd")
    assert contents("direct")[UP] == hansa.quantize(back[UP], "e4m3fn", scale="block").elements.tobytes()


def test_overflow_stops_or_is_counted(here):
    big = np.array([464, 465, -1e9, np.inf, np.nan, 1e-9, 0, 1], np.float32)
    hansa.save_file(
        {"fine": np.ones(3, np.float32), "big\x1b": big, "rough": np.float32([1.1])}, "in.safetensors"
    )
    for out in "out", "out.hansa":
        message = refused("cast", "in.safetensors", "--to", "e4m3fn", "-o", out)
        assert re.search(r"tensor 'big\\x1b': the value 465 would become NaN.*--saturate.*--scale", message)
    assert os.listdir() == ["in.safetensors"]
    report = cast("in.safetensors", "e4m3fn", "out", "--saturate")
    assert [(each["name"], each["overflowed"], each["underflowed"]) for each in report["tensors"]] == [
        ("big\x1b", 2, 1),
        ("rough", 0, 0),
        ("fine", 0, 0),
    ]
    assert (report["tensors"][2]["snr_db"], report["summary"]["values"]) == (None, 10)
    text = run("cast", "in.safetensors", "--to", "e4m3fn", "-o", "out", "--saturate", "-f").stdout.decode()
    assert re.search(r"big\\x1b .* 2 +1\nrough.*\nfine +exact", text)


def test_a_nan_does_not_spoil_its_block(here):
    values = weights((4, 64))
    values[2, 2] = np.nan
    hansa.save_file({UP: values}, "in.safetensors")
    for scheme in "mxfp4", "nvfp4":
        assert re.search(f"{UP}.*NaN.*--keep", refused("cast", "in.safetensors", "--to", scheme, "-o", "out"))


def test_pipes(tensors):
    cast("model.safetensors", "nvfp4", "out")
    result = run("cast", "-", "--to", "nvfp4", "-o", "-", input=Path("model.safetensors").read_bytes())
    assert result.stdout == Path("out").read_bytes()
    assert "kept model.layers.0.odd.weight [5, 50]" in result.stderr


@pytest.fixture
def published(here):
    """As FP8 models are: the scales lie in another shard, and an expert's rows are not whole tiles."""
    values = {UP: uneven_weights((300, 200)), "experts.weight": uneven_weights((3, 130, 129))}
    qs = {name: hansa.quantize(each, "e4m3fn", scale="block") for name, each in values.items()}
    shards = {
        "a.safetensors": {name: q.elements for name, q in qs.items()}
        | {"norm.weight": weights(9, np.float32)},
        "b.safetensors": {name + "_scale_inv": q.scales for name, q in qs.items()}
        | {"experts.input_scale": np.float32(2)},
    }
    os.mkdir("fp8")
    for name, shard in shards.items():
        hansa.save_file(shard, f"fp8/{name}")
    index = {
        "metadata": {"total_size": 1},
        "weight_map": {name: file for file in shards for name in shards[file]},
    }
    config = {"torch_dtype": "float32", "text_config": {"dtype": "float32"}, "eps": 1e-5, "note": "é"}
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    Path("fp8/model.safetensors.index.json").write_text(json.dumps(index))
    Path("fp8/config.json").write_text(json.dumps(config, indent=1), "utf-8-sig", newline="\r\n")
    Path("fp8/tokenizer.json").write_text("{}")
    Path("fp8/pytorch_model.bin").write_text("stale")
    return {name: hansa.dequantize(q, "bfloat16") for name, q in qs.items()}


def test_a_published_folder_is_dequantised(published):
    run("compress", "fp8")
    assert "leaving this out" in run("cast", "fp8.hansa", "--to", "bfloat16", "-o", "out").stderr
    assert sorted(os.listdir("out")) == [
        "a.safetensors",
        "b.safetensors",
        "config.json",
        "model.safetensors.index.json",
        "tokenizer.json",
    ]
    expected = published | {"norm.weight": weights(9)}
    assert contents("out/a.safetensors") == {name: each.tobytes() for name, each in expected.items()}
    assert json.loads(Path("out/config.json").read_text()) == {
        "torch_dtype": "bfloat16",
        "text_config": {"dtype": "bfloat16"},
        "eps": 1e-5,
        "note": "é",
    }
    assert json.loads(Path("out/model.safetensors.index.json").read_text()) == {
        "metadata": {"total_size": sum(each.nbytes for each in expected.values())},
        "weight_map": dict.fromkeys(expected, "a.safetensors"),
    }
    cast("fp8", "bfloat16", "out.hansa")
    run("decompress", "out.hansa", "-o", "again")
    assert snapshot(Path("again")) == snapshot(Path("out"))


def test_the_new_index_has_every_name_as_it_is(here):
    names = ["a", "a\0", "a\0b", "\0001", 'a"\\n\n', "é"]
    os.mkdir("model")
    hansa.save_file({name: weights(4, np.float32) for name in names}, "model/a.safetensors")
    index = {"weight_map": {"a": "a.safetensors"}, "metadata": {"total_size": 1}}
    Path("model/model.safetensors.index.json").write_text(json.dumps(index))
    cast("model", "bfloat16", "out")
    assert sorted(contents("out/a.safetensors")) == sorted(names)
    index = {
        "weight_map": dict.fromkeys(contents("out/a.safetensors"), "a.safetensors"),
        "metadata": {"total_size": 8 * len(names)},
    }
    written = Path("out/model.safetensors.index.json").read_text()
    assert written == json.dumps(index, indent=2, ensure_ascii=False) + "\n"


def test_what_cannot_be_cast(published):
    def message(path):
        return refused("cast", path, "--to", "bf16", "-o", "out")

    assert "cast its folder" in message("fp8/b.safetensors")
    assert "not a valid safetensors" in message("fp8/tokenizer.json")
    hansa.save_file(
        {"a.weight": np.ones((2, 2), np.int8), "a.weight_scale": np.ones(1, "f4")}, "int8.safetensors"
    )
    assert "no scaled format that Hansa knows" in message("int8.safetensors")
    os.remove("fp8/b.safetensors")
    assert re.search("is missing|cannot undo", message("fp8"))
    Path("fp8/config.json").write_text("{\n,")
    assert re.search("config.json.*line 2", message("fp8"))
    assert not os.path.exists("out")


def test_scales_are_neither_missed_nor_imagined(here):
    q = hansa.quantize(weights((64, 64)), "e4m3fn")
    hansa.save_file({"q.weight": q.elements, "q.multiplier": q.scales}, "unknown.safetensors")
    assert "looks like a scale" in refused("cast", "unknown.safetensors", "--to", "bf16", "-o", "out")
    os.mkdir("in")
    bare = {"q.weight": q.elements, "q.scale": weights(64, ml_dtypes.float8_e4m3fn)}
    hansa.save_file(bare, "in/a.safetensors")
    hansa.save_file(
        {"q.weight": q.elements, "q.weight_scale": q.scales, "q.scale": weights(64)}, "in/b.safetensors"
    )
    cast("in", "float32", "out")
    assert contents("out/a.safetensors") == {name: each.astype("f4").tobytes() for name, each in bare.items()}
    assert contents("out/b.safetensors") == {
        "q.weight": hansa.dequantize(q).tobytes(),
        "q.scale": weights(64).astype("f4").tobytes(),
    }


def test_layers_are_told_by_their_names(here):
    linear = [
        "encoder.layer.0.output.dense",
        "layers.1.mlp.shared_expert.up_proj",
        "layers.0.fc1",
        "net.2",
        "h.0.proj_out",
    ]
    others = [
        "shared",
        "wte",
        "embed_tokens.0",
        "lm_heads.1",
        "mask_tokens",
        "block.0.router.classifier",
        "output",
    ]
    hansa.save_file({f"{name}.weight": weights((2, 32)) for name in linear + others}, "in.safetensors")
    assert {each["name"] for each in cast("in.safetensors", "mxfp4", "out")["tensors"]} == {
        f"{name}.weight" for name in linear
    }


def test_a_config_keeps_its_numbers(here):
    os.mkdir("in")
    hansa.save_file({UP: weights((192, 128))}, "in/model.safetensors")
    config = {
        "limit": [0.1, float("inf"), -float("inf")],
        "eps": 1e-5,
        "big": 2**70,
        "on": True,
        "text": 'a "1.5" \\',
    }
    Path("in/config.json").write_text(json.dumps(config))
    cast("in", "float16", "plain")
    assert Path("plain/config.json").read_text() == json.dumps(config, indent=2) + "\n"


def test_the_other_conventions_are_read(here):
    values = uneven_weights((130, 128))
    nv, hif8 = hansa.quantize(values, "nvfp4"), hansa.quantize(values, "hif8", scale="channel")
    hif4, fp8 = (
        hansa.quantize(values, "hifloat4"),
        hansa.quantize(values, "e4m3fn", scale="block", block=(65, 32)),
    )

    def as_bytes(q):
        return np.frombuffer(q.elements.tobytes(), np.uint8).reshape(130, -1)

    stored = {
        "a.weight": as_bytes(nv),
        "a.weight_scale": nv.scales,
        "a.weight_scale_2": np.float32(nv.global_scale),
    }
    stored |= {
        "b.weight": as_bytes(hif8),
        "b.weight_scale": hif8.scales,
        "c.weight": as_bytes(hif4),
        "c.scale": hif4.scales,
    }
    os.mkdir("in")
    hansa.save_file(stored | {"d.weight": fp8.elements, "d.weight_scale": fp8.scales}, "in/model.safetensors")
    assert "with its config.json" in refused("cast", "in/model.safetensors", "--to", "fp32", "-o", "out")
    Path("in/config.json").write_text(
        '{"quantization_config": {"quant_method": "hif8", "weight_block_size": [65, 32]}}'
    )
    cast("in", "float32", "out")
    assert contents("out/model.safetensors") == {
        f"{name}.weight": hansa.dequantize(q).tobytes()
        for name, q in zip("abcd", (nv, hif8, hif4, fp8), strict=True)
    }


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "needs --to"),
        (["--to", "int8"], "takes a float type"),
        (["--to", "mxfp4", "--scale", "block"], "--scale applies only"),
        (["--to", "e5m2", "--scale", "row"], "tensor, channel or block"),
        (["--to", "nvfp4", "--rule", "ceil"], "--rule applies only"),
        (["--to", "fp16", "--keep", "("], "not a POSIX"),
        (["--to", "fp16", "--keep", r"\d"], "[0-9]"),
        (["--to", "fp16", "--rm"], "does not apply"),
    ],
)
def test_bad_usage(here, arguments, words):
    assert words in run("cast", "in", "-o", "out", *arguments, expect=2).stderr


def test_memory_does_not_grow_with_the_tensor(here):
    header = header_of({UP: ("BF16", [20_000, 8192], range(20_000 * 8192 * 2))})
    with open("in.safetensors", "wb") as file:
        file.write(with_length(json.dumps(header).encode()))
        file.truncate(file.tell() + 20_000 * 8192 * 2)
    command = [
        "time",
        "-f",
        "%M",
        HANSA,
        "cast",
        "-q",
        "in.safetensors",
        "--to",
        "e4m3fn",
        "--scale",
        "block",
        "-o",
        "out.hansa",
    ]
    assert int(subprocess.run(command, check=True, stderr=subprocess.PIPE).stderr) < 100 << 10


def test_the_histogram(here):
    values = np.float32(
        [0, 2**-10, 2**-10 * 1.00001, -3, 3.5, 464, 464.001, 65519.9, 65520, 1e30, 1e-30, np.nan]
    )
    hansa.save_file({"a": values, "b": np.ones(7, ml_dtypes.bfloat16), "ints": np.arange(4)}, "model.hansa")
    assert "histogram" not in info("model.hansa")
    whole = json.loads(run("info", "--histogram", "--json", "model.hansa").stdout)["histogram"]
    assert (whole["values"], whole["zeros"], whole["not_finite"]) == (19, 1, 1)
    assert {each["exponent"]: each["values"] for each in whole["octaves"]} == {
        -100: 1,
        -10: 2,
        0: 7,
        1: 2,
        8: 2,
        15: 2,
        99: 1,
    }
    assert whole["types"]["float16"] == {"overflowed": 2, "underflowed": 1}
    assert whole["types"]["float8_e4m3fn"] == {"overflowed": 4, "underflowed": 2}
    lines = run("info", "--histogram", "model.hansa").stdout.decode().splitlines()
    assert max(map(len, lines)) <= 80
    assert max(lines, key=lambda line: line.count("#")).startswith("2^0 ")
    assert b"7 values" in run("info", "--histogram", "--tensor", "b", "model.hansa").stdout
    assert "no tensor is called 'c'" in refused("info", "--tensor", "c", "model.hansa")
    assert "no float tensor" in refused("info", "--histogram", "--tensor", "ints", "model.hansa")


def test_a_cast_to_an_archive_takes_best(here):
    hansa.save_file({"a": uneven_weights((300, 200), np.float32)}, "model.safetensors")
    for name, options in ("plain", []), ("usual.hansa", []), ("best.hansa", ["--best"]):
        run("cast", "model.safetensors", "--to", "bf16", "-o", name, *options)
    assert Path("best.hansa").stat().st_size < 0.99 * Path("usual.hansa").stat().st_size
    assert run("decompress", "best.hansa", "-o", "-").stdout == Path("plain").read_bytes()
    assert (
        ".hansa" in run("cast", "model.safetensors", "--to", "bf16", "-o", "out", "--best", expect=2).stderr
    )


def test_a_type_that_could_not_be_read_back_is_not_written(here):
    hansa.save_file({"a\0b": weights(4)}, "model.safetensors")
    assert "holds a NUL" in refused("cast", "model.safetensors", "--to", "hifloat8", "-o", "out")
