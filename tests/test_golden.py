"""What earlier releases stored still opens. The files in tests/golden never change."""

import hashlib
import json
import pickle
import shutil

import pytest

import hansa
from helpers import ROOT, refused, run, snapshot
from reference_decoder import BLOCK_TYPES, base_key, decode
from reference_prediction import SMALL_FLOATS

GOLDEN = ROOT / "tests/golden"
DIGESTS = json.loads((GOLDEN / "digests.json").read_text())
# These have a list of their own, which gives what each name holds once it is restored.
DELTAS = GOLDEN / "checkpoint-deltas"
DELTA_DIGESTS = json.loads((DELTAS / "digests.json").read_text())
WHOLE_FILES = [f"model.{suffix}" for suffix in ("pt", "npy", "npz", "gguf", "onnx")]


def digest(content):
    return hashlib.sha256(content).hexdigest()


def names_in(folder):
    return [name for name in DIGESTS if name.startswith(folder)]


def keyed_tensors(path):
    """The tensors of one file of a base, by the keys of docs/format.md."""
    numbers = {"BF16": 27, "F16": 1, "F32": 0, "F64": 11, "I8": 2, "X16": 28}
    file = path.read_bytes()
    if path.suffix == ".hansa":
        tensor, (code, _, shape) = decode(file, set())
        yield base_key(b"", code, shape, len(tensor)), tensor
    elif path.suffix == ".safetensors":
        start = 8 + int.from_bytes(file[:8], "little")
        for name, entry in json.loads(file[8:start]).items():
            data = file[start:][slice(*entry["data_offsets"])]
            yield base_key(name.encode(), numbers[entry["dtype"]], entry["shape"], len(data)), data
    else:
        yield base_key(b"", 28, [], len(file)), file


def reference_bases(folder):
    return {key: data for path in folder.iterdir() for key, data in keyed_tensors(path)}


def digests_under(folder):
    return {name: digest(content) for name, content in snapshot(folder).items() if content}


def listed_under(folder):
    return {
        name.removeprefix(folder): each for name, each in DELTA_DIGESTS.items() if name.startswith(folder)
    }


def test_every_file_has_a_digest():
    files = {str(path.relative_to(GOLDEN)) for path in GOLDEN.glob("*/*")}
    assert {name for name in files if not name.startswith(("checkpoint", "__pycache__"))} == DIGESTS.keys()
    assert {name.removesuffix(".hansa") for name in digests_under(DELTAS)} == {*DELTA_DIGESTS, "digests.json"}
    assert digests_under(DELTAS / "base") == listed_under("base/")


@pytest.mark.parametrize("name", names_in("archives"))
def test_the_command_restores_each_archive(name):
    restored = run("decompress", GOLDEN / name, "-o", "-", "--base", GOLDEN / "base").stdout
    assert digest(restored) == DIGESTS[name]


def test_the_reference_decoder_restores_them_all_and_meets_every_feature():
    seen, bases = set(), reference_bases(GOLDEN / "base")
    for name in names_in("archives"):
        assert digest(decode((GOLDEN / name).read_bytes(), seen, bases)[0]) == DIGESTS[name], name
    numbered = (
        f"{what} {i}"
        for what, count in (("codec", 15), ("mode", 5), ("level", 3), ("order", 3), ("form", 5))
        for i in range(count)
    )
    cascades = "no tiers", "single escape", "escape bits"
    blocks = *(name for name, *_ in BLOCK_TYPES), "peaks", "no peaks"
    residuals = "residual flag 1", "residual flag 2", "row 127", "row 128", "row 129", "factor", "no factor"
    signs = "coded signs", "raw signs", "ladder, coded signs", "ladder, raw signs"
    ladders = "rests in a part", "dropped bits", "patches", "held elements", "last elements", "zero level"
    scaled = "scaled columns", "scaled rows alone", "scaled within a row", "scaled from a row's start"
    narrowed = {f"{what} {number}" for what in ("wide", "quotient") for number in (0, 1, 27)}
    narrowed |= {f"narrow {number}" for number in (*range(12), *SMALL_FLOATS)}
    assert seen == {*narrowed, *numbered, *scaled, *cascades, *blocks, *residuals, *signs, *ladders}


@pytest.mark.parametrize("name", WHOLE_FILES)
def test_a_whole_file_delta_needs_its_base_and_finds_it(here, name):
    """Its base has one nameless key, whether or not Hansa can list that format's tensors."""
    command = "decompress", DELTAS / f"files/{name}.hansa", "-o", "-"
    assert "base" in refused(*command)
    # A folder's weight files are chosen by their names, and .npz was not among those.
    (here / "renamed").mkdir()
    shutil.copy(DELTAS / "base" / name, "renamed/weights.bin")
    run("compress", DELTAS / "base" / name, "-o", "base.hansa")
    folders = ["renamed"] if name == "model.npz" else ["renamed", DELTAS / "base"]
    for base in DELTAS / "base" / name, "base.hansa", *folders:
        assert digest(run(*command, "--base", base).stdout) == DELTA_DIGESTS[f"files/{name}"], base


def test_a_folder_with_deltas(here):
    assert "base" in refused("decompress", DELTAS / "folder", "-o", "restored")
    run("verify", DELTAS / "folder", "--base", DELTAS / "base")
    run("decompress", DELTAS / "folder", "-o", "restored", "--base", DELTAS / "base")
    assert digests_under(here / "restored") == listed_under("folder/")


def test_a_folder_with_a_manifest(here):
    shutil.copytree(GOLDEN / "checkpoint-folder", "z")
    assert b"all 3 files are sound" in run("verify", "z").stdout
    run("decompress", "z", "-o", "back")
    assert snapshot(here / "back").keys() == {"config.json", "model.safetensors", "sub", "sub/größe 100%.txt"}
    (here / "z/sub/größe 100%.txt").write_text("odd nime\n")
    assert "100%.txt" in refused("verify", "z")


def test_a_shared_folder(here):
    folder = GOLDEN / "checkpoint-shared/folder"
    digests = json.loads((folder.parent / "digests.json").read_text())
    run("decompress", folder, "-o", "back")
    assert {name: digest((here / "back" / name).read_bytes()) for name in digests} == digests
    assert str((here / "back/sub/link.safetensors").readlink()) == "../a.safetensors"
    seen = set()
    for name, expected in digests.items():
        assert digest(decode((folder / f"{name}.hansa").read_bytes(), seen, folder=folder)[0]) == expected
    assert seen >= {"own loan", "transposed", "widened 27 to 0", "depth 2", "codec 6", "codec 7", "codec 8"}


def test_a_checkpoint_of_a_series(here):
    folder = GOLDEN / "checkpoint-series/folder"
    digests = json.loads((folder.parent / "digests.json").read_text())
    run("decompress", folder, "-o", "back")
    assert digests_under(here / "back") == digests
    seen = set()
    for path in folder.glob("*.hansa"):
        assert digest(decode(path.read_bytes(), seen, folder=folder)[0]) == digests[path.stem]
    assert seen >= {"linked base", "codec 11"}


def test_an_archive_among_deltas_that_is_no_delta_stands_alone():
    restored = run("decompress", DELTAS / "folder/head/model.safetensors.hansa", "-o", "-").stdout
    assert digest(restored) == DELTA_DIGESTS["folder/head/model.safetensors"]


@pytest.mark.parametrize("name", [name for name in DELTA_DIGESTS if (DELTAS / f"{name}.hansa").exists()])
def test_the_reference_decoder_restores_the_checkpoint_deltas(name):
    seen = set()
    restored, _ = decode((DELTAS / f"{name}.hansa").read_bytes(), seen, reference_bases(DELTAS / "base"))
    assert digest(restored) == DELTA_DIGESTS[name]
    assert bool(seen & {"codec 6", "codec 7", "codec 8"}) == ("head" not in name)


@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [
        ("planes-bfloat16", "bfloat16", (101, 97)),
        ("tensor-scalar", "float64", ()),
        ("tensor-packed", "float4_e2m1fn", (3, 5)),
        ("tensor-unpacked", "int4", (8,)),
    ],
)
def test_a_tensor_keeps_its_type_and_shape(name, dtype, shape):
    name = f"archives/{name}.hansa"
    tensor = hansa.decompress((GOLDEN / name).read_bytes())
    assert (str(tensor.dtype), tensor.shape, digest(tensor.tobytes())) == (dtype, shape, DIGESTS[name])


@pytest.mark.parametrize("name", names_in("casts"))
def test_a_cast_model_gives_the_same_values(name):
    assert digest(run("cast", GOLDEN / name, "--to", "float32", "-o", "-").stdout) == DIGESTS[name]


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint():
    torch = pytest.importorskip("torch")
    import torch.distributed.checkpoint as dcp

    from hansa.distributed import HansaStorageReader

    state = {"weight": torch.zeros(20, 30), "wide": torch.zeros(1, dtype=torch.complex128), "step": 0}
    dcp.load(state, storage_reader=HansaStorageReader(GOLDEN / "checkpoint"))
    assert state["weight"].flatten().tolist() == list(range(600))
    assert (state["wide"].item(), state["step"]) == (1 + 2j, 7)

    state = {"deep": torch.zeros(*[1] * 31, 3), "flat": torch.zeros(4)}
    dcp.load(state, storage_reader=HansaStorageReader(GOLDEN / "checkpoint-pickled"))
    assert [each.flatten().tolist() for each in state.values()] == [[0, 1, 2], [0, 1, 2, 3]]


def test_pickles_use_only_public_names():
    tensor = hansa.Tensor(b"\x21", "int4", 2)
    things = (
        hansa.dtype("hifloat8"),
        hansa.cann.tensor_format("FRACTAL_Z:8"),
        hansa.Quantized(tensor, None, "mxfp4"),
    )
    stored = pickle.dumps(things)
    assert b"hansa._" not in stored
    kind, layout, quantized = pickle.loads(stored)
    assert (kind, layout, quantized.elements.tobytes(), quantized.elements.shape) == (
        *things[:2],
        b"\x21",
        (2,),
    )
