import importlib
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hansa
from helpers import BUILD, ROOT, run, snapshot

torch = pytest.importorskip("torch")
dcp = pytest.importorskip("torch.distributed.checkpoint")
storage = importlib.import_module("hansa.distributed")

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def on_ranks(action, ranks, **variables):
    store = Path(f"{action}-{ranks}.store").resolve()
    command = [sys.executable, ROOT / "tests/checkpoint_rank.py", action, "checkpoint"]
    processes = [
        subprocess.Popen([*command, str(rank), str(ranks), store], env=os.environ | variables)
        for rank in range(ranks)
    ]
    try:
        assert [process.wait(300) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()


def test_two_ranks_save_and_one_or_two_load(here):
    """The file system cannot sync folders, which PyTorch's own writer never asks of it."""
    on_ranks("save", 2, LD_PRELOAD=str(BUILD / "tests/c/libno_folder_sync.so"))
    assert Path("folder-sync-refused").exists()
    for rank in 0, 1:
        (shard,) = Path("checkpoint").glob(f"rank{rank}-*")
        assert shard.stat().st_size < 0.75 * sum(
            tensor.nbytes for tensor in hansa.load_file(shard, "pt").values()
        )
    run("verify", "checkpoint")
    on_ranks("load", 1)
    on_ranks("load", 2)


def test_a_delta_outlives_its_base_and_loads_on_other_ranks(here):
    on_ranks("save as a delta", 2)
    sizes = [
        sum(path.stat().st_size for path in Path(each).glob("rank*")) for each in ("checkpoint", "earlier")
    ]
    assert sizes[0] < sizes[1] / 5
    shutil.rmtree("earlier")
    run("verify", "checkpoint")
    on_ranks("load", 1)


def test_a_chain_of_deltas_in_one_folder_ends_and_leaves_no_links(here):
    values, links = torch.randn(300, 300), []
    for step in range(5):
        values[step] += 1
        writer = storage.HansaStorageWriter("checkpoint", base="checkpoint" if step else None, chain=3)
        dcp.save({"x": values}, storage_writer=writer)
        state = {"x": torch.zeros(300, 300)}
        dcp.load(state, storage_reader=storage.HansaStorageReader("checkpoint"))
        assert torch.equal(state["x"], values)
        links.append(len(list(Path("checkpoint").glob(".hansa-bases/*"))))
    assert links == [0, 1, 2, 0, 1]


def save(value, **options):
    dcp.save(
        {"x": torch.full((5,), value)}, storage_writer=storage.HansaStorageWriter("checkpoint", **options)
    )


def load():
    state = {"x": torch.zeros(5, dtype=torch.float64)}
    dcp.load(state, storage_reader=storage.HansaStorageReader("checkpoint"))
    return state["x"][0].item()


def test_a_checkpoint_is_replaced_only_by_a_whole_one(here, monkeypatch):
    save(1.0)
    save(2.0)
    files = snapshot(here)
    assert (len(files), load()) == (3, 2)
    with pytest.raises(dcp.CheckpointException, match="already holds"):
        save(3.0, overwrite=False)
    assert snapshot(here) == files
    monkeypatch.setattr(storage.HansaStorageWriter, "finish", lambda *_, **__: 1 / 0)
    with pytest.raises(dcp.CheckpointException, match="ZeroDivisionError"):
        save(4.0)
    assert load() == 2


def test_saving_in_the_background_and_with_no_collectives(here):
    dcp.async_save({"x": torch.ones(5)}, storage_writer=storage.HansaStorageWriter("checkpoint")).result()
    assert load() == 1
    Path("checkpoint").rename("first")
    with pytest.raises(hansa.FileError, match="another use_collectives"):
        dcp.save(
            {"x": torch.ones(5)}, storage_writer=storage.HansaStorageWriter("first"), use_collectives=False
        )
    dcp.save(
        {"x": torch.full((5,), 2.0)},
        storage_writer=storage.HansaStorageWriter("checkpoint"),
        use_collectives=False,
    )
    assert load() == 2


def test_a_missing_shard_is_named(here):
    save(1.0)
    (shard,) = Path("checkpoint").glob("rank0-*")
    shard.unlink()
    with pytest.raises(dcp.CheckpointException, match=shard.name):
        load()
    with pytest.raises(hansa.MissingFileError, match=shard.name):
        hansa.verify("checkpoint")


def test_a_folder_is_not_shared_with_pytorchs_own_storage(here):
    save(1.0)
    os.utime("checkpoint/checkpoint.hansa", (0, 0))
    dcp.save({"x": torch.zeros(5)}, checkpoint_id="checkpoint")
    for call in load, lambda: save(2.0):
        with pytest.raises((dcp.CheckpointException, hansa.DataError), match="PyTorch's own storage"):
            call()


def test_a_checkpoint_saved_into_a_compressed_folder_comes_out_as_it_is(here):
    Path("run").mkdir()
    dcp.save({"x": torch.zeros(5)}, storage_writer=storage.HansaStorageWriter("run/1"))
    with pytest.warns(UserWarning, match="no weight file"):
        small = hansa.compress_path("run", remove=True)
    for step in "12":
        dcp.save({"x": torch.ones(5)}, storage_writer=storage.HansaStorageWriter(small / step))
    assert hansa.verify(small)["unchecked"] == 0
    with pytest.warns(UserWarning, match="only copied"):
        hansa.decompress_path(small)
    for step in "12":
        state = {"x": torch.zeros(5)}
        dcp.load(state, storage_reader=storage.HansaStorageReader(f"run/{step}"))
        assert state["x"].tolist() == [1] * 5


def through(writer, reader, state, targets, **options):
    dcp.save(state, storage_writer=writer, **options)
    dcp.load(targets, storage_reader=reader)
    return targets


def through_both(state, new_targets, **options):
    """What Hansa's storage and PyTorch's own give back."""
    ours = storage.HansaStorageWriter("checkpoint"), storage.HansaStorageReader("checkpoint")
    theirs = dcp.FileSystemWriter("theirs"), dcp.FileSystemReader("theirs")
    return [through(*pair, state, new_targets(), **options) for pair in (ours, theirs)]


def version():
    return hansa.safe_open("checkpoint/checkpoint.hansa").metadata()["hansa_checkpoint"]


class Staging(dcp.DefaultSavePlanner):
    def __init__(self, dtype):
        super().__init__()
        self.buffer, self.stream = torch.empty(64, 64, dtype=dtype), io.BytesIO()

    def transform_object(self, item, value):
        if isinstance(value, torch.Tensor):
            return self.buffer[: len(value)].copy_(value)
        self.stream.seek(0)
        torch.save(value, self.stream)
        self.stream.truncate()
        return self.stream


@pytest.mark.parametrize(
    ("dtype", "staged"),
    [("float32", "bfloat16"), ("complex128", "complex128"), ("complex64", "complex128")],
)
def test_a_planner_that_reuses_its_buffer(here, dtype, staged):
    tensors = {f"w{rows}": torch.randn(rows, 64).bfloat16().to(getattr(torch, dtype)) for rows in (64, 9, 30)}
    state = tensors | {"first": "a longer text", "second": 2}

    def new_targets():
        return {name: torch.zeros_like(each) for name, each in tensors.items()} | {"first": "", "second": 0}

    for loaded in through_both(state, new_targets, planner=Staging(getattr(torch, staged))):
        assert (loaded["first"], loaded["second"]) == ("a longer text", 2)
        assert all(torch.equal(loaded[name], tensors[name]) for name in tensors)


def test_the_default_planners_tensors_are_not_copied(here, monkeypatch):
    state, seen, write = {"x": torch.ones(5)}, [], storage.write_model
    monkeypatch.setattr(
        storage, "write_model", lambda *args, **kw: (seen.append(args[0]), write(*args, **kw))
    )
    dcp.save(state, storage_writer=storage.HansaStorageWriter("checkpoint"))
    assert (seen[0]["x@[0]"].data_ptr(), version()) == (state["x"].data_ptr(), "1")


@pytest.mark.parametrize("config", ["Int8WeightOnlyConfig", "Float8WeightOnlyConfig"])
def test_torchaos_weights(here, config):
    quantization = pytest.importorskip("torchao.quantization")

    def layer():
        made = torch.nn.Linear(128, 64)
        quantization.quantize_(made, getattr(quantization, config)())
        return made

    saved, x = layer(), torch.randn(3, 128)
    assert hasattr(saved.weight, "__tensor_flatten__")
    for loaded in through_both(saved.state_dict(), lambda: layer().state_dict()):
        assert type(loaded["weight"]) is type(saved.weight)
        assert torch.equal(torch.nn.functional.linear(x, loaded["weight"], loaded["bias"]), saved(x))
    assert version() == "2"
    with pytest.raises(hansa.UnsupportedError, match="tensor 'weight'"):
        hansa.save_file(saved.state_dict(), "lacks-the-scales.hansa")


class Marked(torch.Tensor):
    pass


class Scaled(torch.Tensor):
    """Its memory is not all of it."""

    def detach(self):
        return scaled(super().detach(), self.scale)


def scaled(values, scale):
    tensor = values.as_subclass(Scaled)
    tensor.scale = scale
    return tensor


def test_a_subclass_is_pickled_only_if_it_is_more_than_its_values(here):
    writer, reader = storage.HansaStorageWriter("checkpoint"), storage.HansaStorageReader("checkpoint")
    values = torch.randn(6, 4)
    assert torch.equal(
        through(writer, reader, {"x": values.as_subclass(Marked)}, {"x": values * 0})["x"], values
    )
    assert version() == "1"
    with pytest.raises(dcp.CheckpointException, match="add_safe_globals"):
        through(writer, reader, {"x": scaled(values, 3)}, {"x": values * 0})
    (shard,) = Path("checkpoint").glob("rank0-*")
    stored = torch.load(io.BytesIO(hansa.load_file(shard)["x@[0, 0]"]), weights_only=False)
    assert stored.scale == 3 and torch.equal(stored, values)


def test_a_failed_save_leaves_no_files(here, monkeypatch):
    class Failing(dcp.DefaultSavePlanner):
        def transform_object(self, item, value):
            return value if item.index.fqn == "x" else 1 / 0

    class Unpicklable(dcp.DefaultSavePlanner):
        def create_global_plan(self, plans):
            plans, metadata = super().create_global_plan(plans)
            metadata.planner_data = lambda: None
            return plans, metadata

    save(1.0)
    files = snapshot(here)
    monkeypatch.setattr(storage, "_FILE_SIZE", 1)
    for planner in Failing(), Unpicklable():
        with pytest.raises(dcp.CheckpointException, match=r"ZeroDivisionError|pickle|local object"):
            state = {"x": torch.ones(5), "y": torch.ones(5)}
            dcp.save(state, storage_writer=storage.HansaStorageWriter("checkpoint"), planner=planner)
        assert snapshot(here) == files


def test_a_failure_after_the_index_is_in_place_deletes_nothing(here, monkeypatch):
    write = storage.write_model
    monkeypatch.setattr(
        storage, "write_model", lambda *args, **kw: write(*args, **kw) or ("metadata" in args[0] and 1 / 0)
    )
    with pytest.raises(dcp.CheckpointException, match="ZeroDivisionError"):
        save(2.0)
    assert load() == 2


def test_a_checkpoint_that_appears_during_the_save_is_not_overwritten(here):
    class Overtaken(dcp.DefaultSavePlanner):
        def finish_plan(self, plan):
            save(1.0)
            return plan

    writer = storage.HansaStorageWriter("checkpoint", overwrite=False)
    with pytest.raises(dcp.CheckpointException, match="ExistingFileError"):
        dcp.save({"x": torch.zeros(5)}, storage_writer=writer, planner=Overtaken())
    assert (load(), len(snapshot(here))) == (1, 3)
