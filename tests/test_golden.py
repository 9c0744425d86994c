"""What earlier releases stored still opens. The files in tests/golden never change."""

import hashlib
import json
import pickle

import pytest

import hansa
from helpers import ROOT, run
from reference_decoder import base_key, decode

GOLDEN = ROOT / "tests/golden"
DIGESTS = json.loads((GOLDEN / "digests.json").read_text())


def digest(content):
    return hashlib.sha256(content).hexdigest()


def names_in(folder):
    return [name for name in DIGESTS if name.startswith(folder)]


def reference_bases():
    numbers = {"F16": 1, "F32": 0, "F64": 11, "I8": 2, "X16": 28}
    tensor, (code, _, shape) = decode((GOLDEN / "base/tensor.hansa").read_bytes(), set())
    tensors = [("", code, shape, tensor), ("", 28, [], (GOLDEN / "base/bytes.bin").read_bytes())]
    for path in GOLDEN.glob("base/*.safetensors"):
        file = path.read_bytes()
        start = 8 + int.from_bytes(file[:8], "little")
        for name, entry in json.loads(file[8:start]).items():
            data = file[start:][slice(*entry["data_offsets"])]
            tensors.append((name, numbers[entry["dtype"]], entry["shape"], data))
    return {base_key(name.encode(), code, shape, len(data)): data for name, code, shape, data in tensors}


def test_every_file_has_a_digest():
    files = {str(path.relative_to(GOLDEN)) for path in GOLDEN.glob("*/*")}
    assert {name for name in files if not name.startswith(("checkpoint", "__pycache__"))} == DIGESTS.keys()


@pytest.mark.parametrize("name", names_in("archives"))
def test_the_command_restores_each_archive(name):
    restored = run("decompress", GOLDEN / name, "-o", "-", "--base", GOLDEN / "base").stdout
    assert digest(restored) == DIGESTS[name]


def test_the_reference_decoder_restores_them_all_and_meets_every_feature():
    seen, bases = set(), reference_bases()
    for name in names_in("archives"):
        assert digest(decode((GOLDEN / name).read_bytes(), seen, bases)[0]) == DIGESTS[name], name
    numbered = (
        f"{what} {i}" for what, count in (("codec", 9), ("mode", 5), ("level", 3)) for i in range(count)
    )
    assert seen == {*numbered, "no tiers", "single escape", "escape bits", "coded signs", "raw signs"}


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
