"""A narrow tensor costs almost nothing beside the wide one that it was made from."""

import io
import os
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import hansa
from gguf_files import gguf_bytes
from helpers import info, refused, run, snapshot, stepped, weights
from narrow_copies import PREDICTED, by_gguf, by_llama_cpp, interleaved, separated
from reference_decoder import decode

pytestmark = pytest.mark.usefixtures("here")

WIDE = weights((192, 1024))


def write(files):
    Path("m").mkdir(exist_ok=True)
    for name, tensors in files.items():
        if name.endswith(".gguf"):
            Path("m", name).write_bytes(gguf_bytes(tensors))
        else:
            hansa.save_file(tensors, Path("m", name))


def shares(*options):
    """Compresses and restores the folder. Returns each archive's share of its file."""
    run("compress", "m", "-o", "z", "--share", *options)
    run("decompress", "z", "-o", "back", "-f")
    assert snapshot(Path("back")) == snapshot(Path("m"))
    archives = {each.name: Path("z", each.name + ".hansa") for each in Path("m").iterdir()}
    return {name: path.stat().st_size / Path("m", name).stat().st_size for name, path in archives.items()}


def assert_second_decoder_agrees(name):
    seen = set()
    assert (
        decode(Path("z", name + ".hansa").read_bytes(), seen, folder=Path("z"))[0]
        == Path("m", name).read_bytes()
    )
    assert "codec 14" in seen


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", PREDICTED)
def test_the_types_of_llama_cpp(kind, weighted):
    write({"wide.safetensors": {"weight": WIDE}, "a.gguf": {"blk.0": by_llama_cpp(WIDE, kind, weighted)}})
    is_plain = kind == "Q8_0" or (kind.endswith(("_0", "_1")) and not weighted)
    assert shares()["a.gguf"] < (0.01 if is_plain else 0.17 if kind == "Q2_K" else 0.12)
    assert_second_decoder_agrees("a.gguf")


@pytest.mark.parametrize("wide", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    "target",
    [
        *(
            "float8_e4m3fn",
            "float8_e5m2",
            "mxfp8",
            "mxfp8 --rule ceil",
            "mxfp6",
            "mxfp4",
            "mxfp4_e1m2",
            "nvfp4",
        ),
        *(f"float8_e4m3fn --scale {group}" for group in ("tensor", "channel", "block")),
    ],
)
def test_what_hansa_cast_writes(target, wide):
    write({"wide.safetensors": {"layers.0.weight": weights((300, 1088), wide)}})
    run("cast", "m/wide.safetensors", "-o", "m/a.safetensors", "--to", *target.split())
    assert shares()["a.safetensors"] < (0.1 if target == "nvfp4" else 0.03)
    if wide is ml_dtypes.bfloat16:
        assert_second_decoder_agrees("a.safetensors")


@pytest.mark.parametrize("scheme", ["FP8", "FP8_DYNAMIC", "FP8_BLOCK", "MXFP4A16", "MXFP8A16", "NVFP4A16"])
def test_what_compressed_tensors_writes(scheme):
    torch = pytest.importorskip("torch")
    pytest.importorskip("compressed_tensors")
    from compressed_tensors import ModelCompressor, quantization
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(1024, 256, bias=False)).bfloat16().requires_grad_(False)
    write({"wide.safetensors": model.state_dict()})
    quantization.apply_quantization_config(
        model, quantization.QuantizationConfig(config_groups={scheme: ["Linear"]})
    )
    layer, overall = model[0], None
    tiles = layer.weight_scale.reshape(len(layer.weight_scale), -1).shape
    groups = layer.weight.reshape(tiles[0], 256 // tiles[0], tiles[1], -1)
    if scheme.startswith("NVFP4"):
        overall = layer.weight_global_scale.copy_(generate_gparam(groups.min(), groups.max()))
    scales, _ = calculate_qparams(
        groups.amin((1, 3)), groups.amax((1, 3)), layer.quantization_scheme.weights, overall
    )
    layer.weight_scale.copy_(scales.reshape(layer.weight_scale.shape))
    ModelCompressor.from_pretrained_model(model).compress_model(model)
    write({"a.safetensors": model.state_dict()})
    assert shares()["a.safetensors"] < (0.1 if scheme.startswith("NVFP4") else 0.04)


def test_casts_follow_the_widest_true_copy():
    singles = weights((300, 1000), np.float32)
    halves = singles.astype(ml_dtypes.bfloat16)
    write(
        {
            "z.safetensors": {"w": singles},
            "b.safetensors": {"w": halves},
            "f.safetensors": {"w": singles.astype(np.float16)},
            "twice.gguf": {"w": halves.astype(np.float16)},
        }
    )
    assert {name for name, share in shares().items() if share > 0.005} == {"z.safetensors"}


@pytest.mark.parametrize("reorder", [interleaved, separated])
@pytest.mark.parametrize("head_rows", [6, 128])
def test_reordered_heads(reorder, head_rows):
    """A chunk ends within a head, and within a row."""
    wide = weights((384, 1440))
    moved = reorder(wide, head_rows)
    same = ("BF16", moved.view(np.uint8))
    write({"wide.safetensors": {"q": wide}, "a.gguf": {"q": by_gguf(moved, "Q8_0")}, "b.gguf": {"q": same}})
    found = shares()
    assert max(found["a.gguf"], found["b.gguf"]) < 0.005
    assert_second_decoder_agrees("a.gguf")


def test_each_copy_finds_its_own_fine_tune_and_others_stand_alone():
    models = {f"tune{i}": stepped(weights((6, 64, 1024)), i / 10) for i in range(4)}
    for name, layers in (models | {"other": weights((6, 64, 1024), seed=1)}).items():
        write({f"{name}.gguf": {str(i): by_gguf(layer, "Q8_0") for i, layer in enumerate(layers)}})
    write({f"{name}.safetensors": {f"w{i}": each for i, each in enumerate(models[name])} for name in models})
    found = shares()
    assert max(found[f"{name}.gguf"] for name in models) < 0.01
    assert not info("z/other.gguf.hansa").get("needs")


def test_padding_special_values_and_a_part_that_differs():
    wide = weights((1500, 512))
    wide[:2] = wide[-2:] = 0
    narrow = wide.copy()
    narrow[1100:1400] = weights((300, 512), seed=1)
    wide[5, :4] = np.nan, np.inf, -np.inf, 3e38
    write({"wide.safetensors": {"w": wide}, "a.gguf": {"w": by_gguf(narrow, "Q5_1")}})
    assert 0.15 < shares("--best")["a.gguf"] < 0.4
    assert_second_decoder_agrees("a.gguf")


@pytest.mark.parametrize("base", ["m/wide.safetensors", "wide.hansa", "wide"])
def test_a_base_names_the_wide_model(base):
    write({"wide.safetensors": {"q": WIDE}, "a.gguf": {"q": by_gguf(interleaved(WIDE, 64), "Q4_0")}})
    run("compress", "m/wide.safetensors", "-o", "wide.hansa")
    Path("wide").mkdir()
    shutil.copy("m/wide.safetensors", "wide")
    assert "stored whole" not in run("compress", "m/a.gguf", "-o", "a.hansa", "--base", base).stderr
    archive = Path("a.hansa").read_bytes()
    assert len(archive) < 1500
    assert (
        run("decompress", "-", "-o", "-", "--base", "wide", input=archive).stdout
        == Path("m/a.gguf").read_bytes()
    )
    assert "needs the base" in refused("verify", "a.hansa")
    hansa.save_file({"q": stepped(WIDE, 0.5)}, "wide/wide.safetensors")
    assert "has other values" in refused("verify", "a.hansa", "--base", "wide")


def test_a_base_in_memory_never_replaces_the_file_that_it_came_from():
    singles = weights((100, 100), np.float32)
    halves = singles.astype(np.float16)
    for _ in range(2):
        hansa.save_file({"w": halves}, "a.hansa", base={"master": singles})
    assert Path("a.hansa").stat().st_size < 500
    loaded = hansa.load_file("a.hansa", base={"master": singles})
    with pytest.raises(hansa.ArgumentError, match="may be where the base is stored"):
        hansa.save_file({"w": stepped(halves, 0.1)}, "a.hansa", base=loaded)
    with pytest.raises(hansa.ArgumentError, match="may be where the base is stored"):
        hansa.save_file({"module.w": stepped(halves, 0.1)}, "a.hansa", base={"module.w": loaded["w"]})


@pytest.mark.parametrize(
    "second", [WIDE.astype(np.float16), weights((192, 1024), seed=1)], ids=["cast", "new"]
)
def test_nor_if_the_file_has_the_old_base_beside_a_tensor_of_its_own(second):
    base = {"master": WIDE.copy()}
    for _ in range(2):
        hansa.save_file({"master": WIDE, "w": second}, "a.hansa", base=base)
    loaded = hansa.load_file("a.hansa", base=base)
    with pytest.raises(hansa.ArgumentError, match="may be where the base is stored"):
        hansa.save_file({"master": WIDE, "w": stepped(second, 0.1)}, "a.hansa", base=loaded)
    assert hansa.load_file("a.hansa", base=base)["w"].tobytes() == second.tobytes()


def test_a_chain_may_narrow_again_what_it_has_widened():
    masters = weights((192, 1024), np.float32)
    codes = (masters * 64).astype(ml_dtypes.float8_e4m3fn)
    widened = codes.astype(np.float32)
    write(
        {"a.safetensors": {"w": masters * 64}, "b.safetensors": {"w": codes}, "c.safetensors": {"w": widened}}
    )
    shares()
    os.rename("z", "first")
    Path("q.gguf").write_bytes(gguf_bytes({"w": by_llama_cpp(widened, "Q2_K")}))
    base = "--base", "first/c.safetensors.hansa"
    run("compress", "q.gguf", *base)
    for borrower, lender in "ba", "cb":
        assert info(f"first/{borrower}.safetensors.hansa")["needs"] == [f"{lender}.safetensors.hansa"]
    assert Path("q.gguf.hansa").stat().st_size < Path("q.gguf").stat().st_size / 4
    assert run("decompress", "q.gguf.hansa", "-o", "-", *base).stdout == Path("q.gguf").read_bytes()


def test_a_file_that_borrows_from_a_predicted_one_names_the_base():
    hansa.save_file({"w": WIDE}, "wide.safetensors")
    write({name: {"w": by_gguf(WIDE, "Q8_0")} for name in ("a.gguf", "b.gguf")})
    assert (
        "stored whole" not in run("compress", "m", "-o", "z", "--share", "--base", "wide.safetensors").stderr
    )
    assert info("z/b.gguf.hansa")["needs"] == ["a.gguf.hansa"]
    assert b"wide.safetensors" in run("info", "z/b.gguf.hansa").stdout
    run("verify", "z", "--base", "wide.safetensors")


@pytest.mark.parametrize("name", ["optimizer.safetensors", "zero_rank_0_optim_states.safetensors"])
def test_weights_outlive_the_optimizers_masters(name):
    masters, norm = weights((192, 1024), np.float32), weights(4096, np.float32, seed=1)
    write({name: {"w": masters, "norm": norm}})
    write({"z.safetensors": {"w": masters.astype(ml_dtypes.bfloat16), "norm": norm}})
    shares()
    Path("z", name + ".hansa").unlink()
    assert (
        run("decompress", "z/z.safetensors.hansa", "-o", "-").stdout == Path("m/z.safetensors").read_bytes()
    )


class CountedFile(io.FileIO):
    count = 0

    def readinto(self, room):
        self.count += len(room)
        return super().readinto(room)

    def read(self, size=-1):
        self.count += size
        return super().read(size)


def test_a_slice_reads_only_its_part_of_the_wide_tensor():
    wide = weights((8192, 1024))
    codes = interleaved(wide, 64).astype(ml_dtypes.float8_e5m2)
    write({"wide.safetensors": {"q": wide}, "a.safetensors": {"q": codes}})
    run("compress", "m/a.safetensors", "-o", "a.hansa", "--base", "m/wide.safetensors")
    with CountedFile("m/wide.safetensors") as base, hansa.safe_open("a.hansa", base=base) as file:
        assert file.get_slice("q")[5000].tobytes() == codes[5000].tobytes()
        assert 0 < base.count < wide.nbytes / 8


def test_the_summary_advises_sharing_and_the_wide_file_is_kept():
    write({"wide.safetensors": {"w": WIDE}, "a.gguf": {"w": by_gguf(WIDE, "Q8_0")}})
    assert "--share" in run("compress", "m", "-o", "apart").stderr
    shares()
    assert "a.gguf.hansa" in refused("decompress", "z/wide.safetensors.hansa", "-o", "out", "--rm")


def test_every_instruction_set_and_thread_count_writes_the_same():
    wide = weights((600, 1024), np.float32)
    write({"wide.safetensors": {"layers.0.weight": wide}, "a.gguf": {"w": by_gguf(wide, "Q4_1")}})
    run("cast", "m/wide.safetensors", "-o", "m/b.safetensors", "--to", "nvfp4")
    for threads, isa in enumerate(["scalar", "avx2", "avx512"], 1):
        run("compress", "m", "-o", isa, "--share", "-T", threads, env=os.environ | {"HANSA_ISA": isa})
    assert snapshot(Path("scalar")) == snapshot(Path("avx2")) == snapshot(Path("avx512"))
