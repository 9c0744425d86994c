"""A delta as a base."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import hansa
from helpers import may_mount, refused, run, snapshot, stepped, weights
from range_server import RangeServer
from training_runs import write_run

pytestmark = pytest.mark.usefixtures("here")


def write_chain(count, shape=(64, 64)):
    """Each file is a delta of the one before. Returns the values of the last."""
    values = weights(shape)
    for number in range(count):
        values = stepped(values, 0.02)
        hansa.save_file({"w": values}, f"{number}.hansa", base=f"{number - 1}.hansa" if number else None)
    return values


def test_a_file_finds_its_own_base_beside_it():
    values = write_chain(4)
    assert os.path.getsize("3.hansa") < os.path.getsize("0.hansa") / 5
    assert np.array_equal(hansa.load_file("3.hansa", base="2.hansa")["w"], values)
    os.rename("1.hansa", "moved")
    assert "a further --base" in refused("verify", "3.hansa", "--base=2.hansa")
    run("verify", "3.hansa", "--base=2.hansa", "--base=moved")
    assert "latest to the earliest" in refused("verify", "3.hansa", "--base=0.hansa", "--base=moved")
    assert "other values" in refused("verify", "3.hansa", "--base=2.hansa", "--base=0.hansa")
    with open("2.hansa", "rb") as file:
        assert np.array_equal(hansa.load_file("3.hansa", base=[file, "moved"])["w"], values)


def test_folders():
    saved = write_run(".", 3)
    run("compress", "checkpoint-20", "--rm", "--base=checkpoint-10")
    bases = "--base=checkpoint-20.hansa", "--base=checkpoint-10"
    assert "a further --base" in refused("compress", "checkpoint-30", bases[0])
    run("compress", "checkpoint-30", "--rm", *bases)
    assert "base" in hansa.info("checkpoint-30.hansa")
    chain = ["checkpoint-20.hansa", Path("checkpoint-10")]
    assert snapshot(hansa.decompress_path("checkpoint-30.hansa", base=chain)) == saved["checkpoint-30"]
    if may_mount():
        with hansa.mount("checkpoint-30.hansa", base=chain) as shown:
            assert snapshot(shown) == saved["checkpoint-30"]


def test_no_link_of_a_chain_is_replaced():
    values = write_chain(3)
    before = snapshot(Path())
    for name, base in ("0.hansa", "2.hansa"), ("1.hansa", "2.hansa"), ("2.hansa", {"w": values.copy()}):
        with pytest.raises(hansa.ArgumentError, match="base"):
            hansa.save_file({"w": stepped(values, 0.1)}, name, base=base)
    assert snapshot(Path()) == before


def test_a_circle_and_too_deep_a_chain():
    values = write_chain(65)
    assert np.array_equal(hansa.load_file("64.hansa", base="63.hansa")["w"], values)
    with pytest.raises(hansa.ArgumentError, match="more than 64 deltas"):
        hansa.save_file({"w": values}, "65.hansa", base="64.hansa")
    shutil.copy("2.hansa", "0.hansa")
    assert "circle" in refused("verify", "3.hansa", "--base=2.hansa")


def test_a_slice_reads_only_its_own_chunks_at_each_depth():
    values = write_chain(4, (4096, 2048))
    with RangeServer() as server:
        last, *bases = (server.put(f"{i}", Path(f"{i}.hansa").read_bytes()) for i in (3, 2, 1, 0))
        with hansa.safe_open(last, base=bases) as file:
            server.forget_requests()
            assert np.array_equal(file.get_slice("w")[2000], values[2000])
        assert 1 <= len(server.requests) <= 4
        ranges = (headers["Range"].removeprefix("bytes=").split("-") for _, headers in server.requests)
        assert sum(int(last) - int(first) for first, last in ranges) < 500_000


def test_in_memory():
    steps = [weights(5000)]
    archives = [hansa.compress(steps[0])]
    for _ in range(3):
        steps.append(stepped(steps[-1], 0.02))
        archives.insert(0, hansa.compress(steps[-1], base=archives))
    assert np.array_equal(hansa.decompress(archives[0], base=archives[1:]), steps[-1])
    with pytest.raises(hansa.WrongBaseError, match="itself a delta"):
        hansa.decompress(archives[0], base=archives[1])
