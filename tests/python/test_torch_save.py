"""The reader of torch.save files, against PyTorch."""

import collections
import io
import os
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import hansa
from hansa._weights import Load
from helpers import run, weights
from model_files import both_forms, compressed, fault_of, names_in, size_of

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("here")

WAYS = {
    "zip": {},
    "zip 5": {"pickle_protocol": 5},
    "stream": {"_use_new_zipfile_serialization": False},
    "stream 3": {"_use_new_zipfile_serialization": False, "pickle_protocol": 3},
    "stream 4": {"_use_new_zipfile_serialization": False, "pickle_protocol": 4},
}


@pytest.fixture(params=WAYS)
def save(request):
    def save_as(value, path="saved.pt"):
        torch.save(value, path, **WAYS[request.param])
        return path

    return save_as


def values(*shape, seed=0):
    return torch.from_numpy(weights(shape, np.float32, seed))


def bits_of(tensor):
    flat = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach()).reshape(-1)
    return tensor.dtype, tensor.shape, flat.view(torch.uint8).numpy().tobytes()


def assert_holds(path, expected):
    for form in both_forms(path):
        loaded = hansa.load_file(form, "pt")
        assert sorted(loaded) == sorted(expected)
        for name, tensor in expected.items():
            assert bits_of(loaded[name]) == bits_of(tensor), name


def network():
    shared = torch.nn.Linear(20, 20)
    return torch.nn.Sequential(torch.nn.Embedding(50, 20), shared, torch.nn.BatchNorm1d(20), shared)


def rezipped(path, change=lambda name, data: data, **options):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile("again.pt", "w", **options) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
        new.comment = b"a comment" * 100
    return "again.pt"


def with_pickle(change):
    torch.save({"w": values(4)}, "saved.pt")
    return rezipped("saved.pt", lambda name, data: change(data) if name.endswith("data.pkl") else data)


def test_a_module_has_the_names_of_its_state_dict(save):
    model = network()
    for saved in model.state_dict(), model.state_dict(keep_vars=True), model:
        assert_holds(save(saved), model.state_dict())
    assert hansa.info("saved.pt.hansa")["format"] == "torch"


def test_an_optimizer_has_dotted_names(save):
    model = network()
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.arange(4)).sum().backward()
    optimizer.step()
    state = optimizer.state_dict()
    expected = {f"state.{i}.{key}": each[key] for i, each in state["state"].items() for key in each}
    assert "state.0.exp_avg" in expected
    assert_holds(save(state), expected)


def test_every_type(save):
    names = (
        "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 complex64"
    )
    names += " complex128 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu"
    numbers = torch.arange(1.0, 25).reshape(2, 3, 4)
    tensors = {name: numbers.to(getattr(torch, name), copy=True)[1:, 1:] for name in names.split()}
    tensors |= {"scalar": torch.tensor(3), "empty": torch.zeros(2, 0)}
    assert_holds(save(tensors), tensors)
    codes = numbers.to(torch.uint8)
    loaded = hansa.load_file(save({"pairs": codes.view(torch.float4_e2m1fn_x2)[:, 1:, 1:]}), "pt")["pairs"]
    assert loaded.dtype == torch.float4_e2m1fn_x2
    assert torch.equal(loaded.view(torch.uint8), codes[:, 1:, 1:])


class Settings:
    __slots__ = ("__dict__", "scale")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


class Subclass(torch.Tensor):
    pass


def test_a_checkpoint_with_unknown_classes_and_cycles(save):
    t = [values(3, seed=seed) for seed in range(9)]
    settings = Settings()
    settings.scale, settings.mean, settings.itself = t[0], t[1], settings
    noted = torch.nn.Parameter(t[5])
    noted.extra = t[6]
    # Each of these leads to all the others, so there are 30! paths among them.
    knot = [[] for _ in range(30)]
    for each in knot:
        each.extend(knot)
    saved = {
        "settings": settings,
        "lists": [None, (1.5, t[2]), collections.defaultdict(list, {-7: [t[3]]})],
        "名": t[4].as_subclass(Subclass),
        "noted": noted,
        "lists.1.1": t[7],
        (1, 2): t[8],
        "rest": [Trap(), knot, {1, 2}, frozenset([3]), 10**30, b"x" * 9000, "y" * 9000, np.arange(5)],
        "meta": torch.empty(3, device="meta"),
    }
    names = ["settings.scale", "settings.mean", "lists.1.1", "lists.2.-7.0", "名"]
    names += ["noted", "noted.extra", "lists.1.1#2", "5"]
    assert_holds(save(saved), dict(zip(names, t, strict=True)))
    assert not Path("ran").exists()


def test_a_bare_tensor_has_an_empty_name(save):
    assert_holds(save(values(5, 6)), {"": values(5, 6)})


def test_views_and_their_slices(save):
    whole = values(300, 400)
    views = {
        "whole": whole,
        "tied": whole,
        "transposed": whole.T,
        "columns": whole[7:, 5:90:3],
        "expanded": whole[3].expand(5, 400),
        "windows": whole.reshape(-1).unfold(0, 900, 700),
        "woven": whole.as_strided((200, 300), (2, 3)),
        "channels last": values(4, 30, 8, 8).contiguous(memory_format=torch.channels_last),
    }
    assert_holds(save(views), views)
    for form in "saved.pt", "saved.pt.hansa":
        with hansa.safe_open(form) as file:
            for name, view in views.items():
                for index in np.s_[2], np.s_[1:, ::-2], np.s_[..., 3], np.s_[3:1], np.s_[1, 2]:
                    assert np.array_equal(file.get_slice(name)[index], view.numpy()[index]), (name, index)


def test_the_histogram_counts_a_view_by_its_values():
    whole = values(900, 1400)
    torch.save({"w": whole[1:, 3:].T}, "view.pt")
    torch.save({"w": whole[1:, 3:].clone()}, "copy.pt")
    view, copy = (hansa.info(path, histogram=True)["histogram"] for path in ("view.pt", "copy.pt"))
    assert view == copy
    assert view["values"] == 899 * 1397


def test_a_storage_that_only_views_cover_keeps_its_type_and_its_base(save):
    flat = values(200_000).to(torch.float8_e4m3fn)
    alone = size_of(compressed(save({"w": flat}, "alone.pt")))
    views = {"a": flat[1000:1010], "b": flat[1005:2000]}
    assert size_of(compressed(save(views, "base.pt"))) < alone + 1000
    assert names_in("base.pt") == ["a", "b"]
    assert size_of(compressed(save({"note": "moved"} | views), base="base.pt")) < 3000


def test_a_tied_weight_finds_its_base_by_any_name():
    tied = values(100, 300)
    torch.save({"a": tied, "b": tied, "c": tied}, "saved.pt")
    hansa.save_file({"b": tied}, "base.safetensors.hansa")
    assert size_of(compressed("saved.pt", base="base.safetensors.hansa")) < 3000


def test_a_file_that_is_mostly_not_tensors_is_matched_whole():
    table = weights(100_000, np.float32)
    for path in "base.pt", "next.pt":
        torch.save({"table": table, "w": values(300)}, path, pickle_protocol=3)
        table[5] += 1
    delta = compressed("next.pt", base="base.pt")
    assert size_of(delta) < 3000
    assert torch.equal(hansa.load_file(delta, "pt", base="base.pt")["w"], values(300))


def test_members_in_the_order_of_torchscript():
    """PyTorch no longer writes it. Its storages come first, and its code is deflated."""
    model = network()
    torch.save(model, "saved.pt")
    with zipfile.ZipFile("saved.pt") as old, zipfile.ZipFile("script.pt", "w") as new:
        for name in sorted(old.namelist(), key=lambda name: "/data/" not in name):
            new.writestr(name, old.read(name))
        new.writestr("saved/code/__torch__.py", "class Sequential(Module): ...", zipfile.ZIP_DEFLATED)
    assert_holds("script.pt", model.state_dict())


def test_zip64_and_a_comment(monkeypatch):
    tensors = {"a": values(300), "b": values(5, 70)}
    torch.save(tensors, "saved.pt")
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    assert b"\xff" * 8 in Path(rezipped("saved.pt")).read_bytes()
    assert torch.equal(torch.load("again.pt")["b"], tensors["b"])
    assert_holds("again.pt", tensors)


def test_a_big_endian_machine(monkeypatch):
    tensors = {"a": values(30, 7), "c": values(8).to(torch.complex64), "n": torch.arange(5)}
    with monkeypatch.context() as patched:
        patched.setattr(sys, "byteorder", "big")
        torch.save(
            {name: torch.from_numpy(each.numpy().byteswap()) for name, each in tensors.items()}, "big.pt"
        )
    assert torch.equal(torch.load("big.pt")["a"], tensors["a"])
    assert_holds("big.pt", tensors)


def test_an_ordered_dict_as_python_2_pickled_it():
    class Old:
        def __reduce__(self):
            return collections.OrderedDict, ([["w", values(3)], [5, values(4)]],)

    torch.save(Old(), "old.pt", _use_new_zipfile_serialization=False)
    assert_holds("old.pt", {str(key): each for key, each in torch.load("old.pt", weights_only=False).items()})


def test_what_would_load_wrongly_is_refused():
    torch.save({"c": values(4).to(torch.complex64).conj(), "huge": values(1).expand(1 << 40)}, "saved.pt")
    with hansa.safe_open("saved.pt") as file:
        with pytest.raises(hansa.UnsupportedError, match="conjugated"):
            file.get_tensor("c")
        with pytest.raises(hansa.UnsupportedError, match="repeats stored values"):
            file.get_tensor("huge")
        assert file.get_slice("huge")[-2:].tolist() == [values(1).item()] * 2
    torch.save({"a": values(4), "b": values(5)}, "saved.pt")
    short = rezipped("saved.pt", lambda name, data: data[:-4] if name.endswith("data/1") else data)
    assert names_in(compressed(short)) == ["a"]
    with pytest.raises(hansa.UnsupportedError, match="1 of its tensors"):
        hansa.load_file(short)


def test_a_cut_file_is_bytes_with_a_warning(save):
    whole = Path(save({"w": values(5000)})).read_bytes()
    for size in 200, 5000, len(whole) - 1:
        Path("cut.pt").write_bytes(whole[:size])
        assert "failed download" in fault_of("cut.pt")
    with pytest.raises(hansa.DataError, match="failed download"):
        hansa.load_file("cut.pt.hansa")


def nested(depth):
    return lambda data: data[:-1] + b"\x85" * depth + b"."


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: data[:-1] + b"\xff.", "opcode"),
        (lambda data: data[:-1] + b"\x87.", "takes more from the stack"),
        (lambda data: data[:-1] + b"r\xff\xff\xff\x0f.", "memo"),
        (nested(600), "nested more than 500 deep"),
        (lambda data: data[:-1] + b"2\x86" * 60 + b".", "paths"),
        (
            lambda data: (b"}" + pickle.dumps("k" * 4000, 2)[2:-3]) * 20 + data[2:-1] + b"s" * 20 + b".",
            "name",
        ),
    ],
)
def test_faults_and_limits(change, words):
    assert words in fault_of(with_pickle(change))


def test_a_deflated_copy_is_bytes_with_a_warning():
    torch.save({"w": values(400)}, "saved.pt")
    assert "deflate" in fault_of(rezipped("saved.pt", compression=zipfile.ZIP_DEFLATED))


def test_what_is_no_model_gets_no_warning():
    torch.save({"step": 5}, "scheduler.pt")
    Path("plain.pkl").write_bytes(pickle.dumps({"a": np.arange(9)}))
    with zipfile.ZipFile("plain.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("notes/text.txt", "words" * 99)
        file.write("plain.pkl", "notes/data.pkl")
    Path("cut.zip").write_bytes(Path("plain.zip").read_bytes()[:-30])
    for path in "scheduler.pt", "plain.pkl", "plain.zip", "cut.zip":
        assert hansa.info(compressed(path))["format"] == "bytes"


def test_files_joined_end_to_end_are_not_taken_for_the_first():
    """The shards of torch.distributed.checkpoint are such."""
    torch.save(values(500), "saved.pt")
    Path("joined.distcp").write_bytes(Path("saved.pt").read_bytes() * 2)
    assert hansa.info(compressed("joined.distcp"))["format"] == "bytes"


def test_another_folder_in_the_zip_file_lends_no_storage():
    torch.save({"w": values(9)}, "saved.pt")
    with zipfile.ZipFile(rezipped("saved.pt"), "a") as file:
        file.writestr("other/data/0", bytes(36))
    assert_holds("again.pt", {"w": values(9)})


def test_the_archive_of_a_pipe_lists_its_tensors():
    held = io.BytesIO()
    torch.save({"a": values(100_000), "b": values(9)}, held)
    assert not run("compress", "-", "-o", "piped.hansa", input=held.getvalue()).stderr.count("warning")
    assert torch.equal(hansa.load_file("piped.hansa", "pt")["a"], values(100_000))


def test_a_plain_file_and_its_archive_must_hold_the_same_values():
    square = values(30, 30)
    Path("model").mkdir()
    torch.save({"w": square}, "model/pytorch_model.bin")
    compressed("model/pytorch_model.bin")
    torch.save({"moved": True, "w": square}, "model/pytorch_model.bin")
    assert len(Load(None).find("model", {}).files) == 1
    torch.save({"w": square.T}, "model/pytorch_model.bin")
    with pytest.raises(hansa.DataError, match="the two differ"):
        Load(None).find("model", {})
