"""transformers' Trainer, with and without the callback."""

import copy
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hansa
from helpers import ROOT
from tiny_models import assert_same_weights, transformers
from tiny_training import STEPS, losses, trainer_in
from training_runs import depths

callbacks = pytest.importorskip("hansa.trainer")
pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("error:hansa")]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished") / "run"
    trainer = trainer_in(folder, callbacks.SeriesCallback(all=True))
    trainer.train()
    return folder, losses(trainer)


def test_the_callback_changes_no_loss_and_stores_every_checkpoint(finished):
    plain = trainer_in("plain")
    plain.train()
    assert losses(plain) == finished[1]
    assert depths(finished[0]) == [0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3]
    last = f"checkpoint-{STEPS}"
    assert_same_weights(
        hansa.from_pretrained(transformers.AutoModelForCausalLM, finished[0] / last), plain.model
    )


@pytest.mark.parametrize("step", [2, 16, STEPS - 2, True])
def test_a_resumed_run_has_the_same_losses(finished, step):
    subprocess.run(["cp", "-a", finished[0], "run"], check=True)
    if step is True:
        shutil.rmtree(f"run/checkpoint-{STEPS}")
    trainer = trainer_in("run", seed=5)
    trainer.add_callback(callbacks.SeriesCallback)
    trainer.train(resume_from_checkpoint=step is True or f"run/checkpoint-{step}")
    assert losses(trainer) == finished[1]
    assert depths("run")[-1] is None
    assert None not in depths("run")[:-1]
    assert all(name.startswith("checkpoint-") for name in os.listdir("run"))
    hansa.verify("run")


def test_a_trainer_without_the_callback_stops(finished):
    with pytest.raises(ValueError, match="valid checkpoint"):
        trainer_in("run").train(resume_from_checkpoint=str(finished[0] / "checkpoint-8"))


def test_no_resume_goes_on_without_its_state(finished):
    shutil.copytree(finished[0] / "checkpoint-8", "copy")
    hansa.decompress_path("copy/model.safetensors.hansa")
    with pytest.raises(FileNotFoundError, match="trainer_state"):
        trainer_in("run").train("copy")
    os.remove("copy/optimizer.pt.hansa")
    with pytest.raises(hansa.DataError, match=r"optimizer.*missing"):
        trainer_in("run", copy.deepcopy(callbacks.SeriesCallback())).train("copy")


def test_saving_less_over_a_stored_run(finished):
    shutil.copytree(finished[0], "run")
    best = {"eval_strategy": "steps", "eval_steps": 2, "load_best_model_at_end": True}
    trainer_in("run", callbacks.SeriesCallback(), seed=7, save_only_model=True, **best).train()
    hansa.verify("run")


@pytest.mark.parametrize("limit", [1, 3, None])
def test_the_best_model_and_a_limit(limit):
    """The loss counts as better the higher it is, so an early checkpoint is the best."""
    settings = {
        "eval_strategy": "steps",
        "eval_steps": 2,
        "load_best_model_at_end": True,
        "greater_is_better": True,
    }
    theirs = trainer_in("plain", save_total_limit=limit, **settings)
    theirs.train()
    ours = trainer_in("run", callbacks.SeriesCallback(), save_total_limit=limit, **settings)
    ours.train()
    best = Path(ours.state.best_model_checkpoint)
    assert best.name != f"checkpoint-{STEPS}"
    assert (best / "model.safetensors.hansa").exists()
    assert_same_weights(ours.model, theirs.model)
    assert sorted(os.listdir("run")) == sorted(os.listdir("plain"))
    hansa.verify("run")


@pytest.mark.parametrize("command", ["/absent", "/bin/false"])
def test_a_failure_is_reported_and_costs_nothing(finished, monkeypatch, command):
    monkeypatch.setattr(callbacks, "COMMAND", command)
    trainer = trainer_in("run", callbacks.SeriesCallback())
    with pytest.warns(UserWarning, match="hansa series"):
        trainer.train()
    assert losses(trainer) == finished[1]
    assert depths("run") == [None] * 12


def test_two_ranks():
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    settings = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [*launch, ROOT / "tests/tiny_training.py"], check=True, env=os.environ | settings, timeout=300
    )
    assert depths("run")[:8] == list(range(8))
