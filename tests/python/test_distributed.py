import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import hansa
from helpers import ROOT, run, snapshot

torch = pytest.importorskip("torch")
dcp = pytest.importorskip("torch.distributed.checkpoint")
storage = importlib.import_module("hansa.distributed")

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def on_ranks(action, ranks):
    store = Path(f"{action}-{ranks}.store").resolve()
    command = [sys.executable, ROOT / "tests/checkpoint_rank.py", action, "checkpoint"]
    processes = [subprocess.Popen([*command, str(rank), str(ranks), store]) for rank in range(ranks)]
    try:
        assert [process.wait(300) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()


def test_two_ranks_save_and_one_or_two_load(here):
    on_ranks("save", 2)
    for rank in 0, 1:
        (shard,) = Path("checkpoint").glob(f"rank{rank}-*")
        assert shard.stat().st_size < 0.75 * sum(
            tensor.nbytes for tensor in hansa.load_file(shard, "pt").values()
        )
    run("verify", "checkpoint")
    on_ranks("load", 1)
    on_ranks("load", 2)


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
