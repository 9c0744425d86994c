"""Checks examples/sync_sglang.py in whole engines, as docs/sync-servers.md describes.

scripts/check-servers runs it.
"""

import contextlib
import tempfile
from pathlib import Path

import pytest
import sglang
import sync_sglang
import torch
from safetensors.torch import load_file

import hansa
from hansa import sync
from servers.training import REAL_MODEL, Trainer, differing


@contextlib.contextmanager
def serving(checkpoint, ranks=1):
    engine = sglang.Engine(
        model_path=checkpoint,
        custom_weight_loader=[sync_sglang.LOADER],
        tp_size=ranks,
        dtype="bfloat16",
        device="cpu",
        host="127.0.0.1",
        attention_backend="torch_native",
        grammar_backend="none",
        skip_tokenizer_init=True,
        disable_overlap_schedule=True,
        max_total_tokens=512,
    )
    try:
        yield engine
    finally:
        engine.shutdown()


def weights_of(engine):
    with tempfile.TemporaryDirectory() as folder:
        engine.save_sharded_model(path=folder, pattern=None, max_size=None)
        files = list(Path(folder).glob("*.safetensors"))
        assert len(files) == engine.server_args.tp_size
        return {
            f"{file.name} {name}": each.clone() for file in files for name, each in load_file(file).items()
        }


def answer_of(engine):
    """The prompt is always the same, so a stale cache would show."""
    sampling = {"temperature": 0, "max_new_tokens": 4, "ignore_eos": True}
    answer = engine.generate(input_ids=list(range(10, 30)), sampling_params=sampling, return_logprob=True)
    return answer["meta_info"]["output_token_logprobs"]


@pytest.mark.parametrize(
    ("family", "tied", "ranks"),
    [("llama", False, 2), ("qwen2", True, 1), ("qwen3", True, 1), (REAL_MODEL, True, 1)],
)
def test_weights_and_answers_are_those_of_a_fresh_engine(tmp_path, family, tied, ranks):
    trainer = Trainer(tmp_path, family, tied)
    with serving(trainer.first, ranks) as engine:
        updater = sync_sglang.Updater(engine, sync.Folder(trainer.updates))
        assert updater.poll()
        old_weights, old_answer = weights_of(engine), answer_of(engine)
        for _ in range(3):
            trainer.step()
        assert updater.poll() and updater.relay.version == 3
        assert not updater.poll()
        weights, answer = weights_of(engine), answer_of(engine)
    assert differing(weights, old_weights) and answer != old_answer
    with serving(trainer.save("updated"), ranks) as fresh:
        assert not differing(weights, weights_of(fresh))
        assert answer == answer_of(fresh)


def test_the_server_outlives_what_is_refused(tmp_path):
    trainer = Trainer(tmp_path)
    norm = trainer.model.model.norm.weight.data
    with serving(trainer.first) as engine:
        updater = sync_sglang.Updater(engine, sync.Folder(trainer.updates))
        updater.poll()
        weights, answer, old = weights_of(engine), answer_of(engine), norm.clone()

        norm[3] = torch.nan
        trainer.publish()
        with pytest.raises(hansa.DataError, match=r"model\.norm\.weight has become NaN"):
            updater.poll()
        norm.copy_(old)
        trainer.publish()
        trainer.folder.publish(trainer.sender, trainer.sender.snapshot())
        assert updater.poll() and updater.relay.version == 2

        for stranger in {"module.model.norm.weight": norm}, {"model.norm.weight": norm.repeat(2)}:
            sync.Folder(trainer.updates).publish(sync.Sender(stranger))
            with pytest.raises(hansa.WrongBaseError, match="has no tensor"):
                updater.poll()
        trainer.restart()
        assert updater.poll()
        assert not differing(weights, weights_of(engine)) and answer == answer_of(engine)


def test_another_architecture_is_refused(tmp_path):
    trainer = Trainer(tmp_path, "gemma")
    with serving(trainer.first) as engine, pytest.raises(hansa.UnsupportedError, match="Gemma"):
        sync_sglang.Updater(engine, sync.Folder(trainer.updates))
