"""Checks examples/sync_vllm.py, as docs/sync-servers.md describes. scripts/check-servers runs it.

vLLM's wheel has no CPU kernels, and no worker starts without them. So each rank does what a worker does:
it loads vLLM's model with vLLM's loader, and asks vLLM's factory for the engine.
"""

import contextlib
import multiprocessing

import pytest
import torch
from vllm import distributed
from vllm.config import WeightTransferConfig, set_current_vllm_config
from vllm.distributed.weight_transfer import WeightTransferEngineFactory
from vllm.engine.arg_utils import EngineArgs
from vllm.model_executor.model_loader import get_model
from vllm.utils.import_utils import resolve_obj_by_qualname

import hansa
from servers.training import REAL_MODEL, Trainer, differing


def config_for(checkpoint, **settings):
    return EngineArgs(
        checkpoint,
        dtype="bfloat16",
        enforce_eager=True,
        skip_tokenizer_init=True,
        max_model_len=128,
        weight_transfer_config=WeightTransferConfig(backend="hansa"),
        worker_extension_cls="sync_vllm.Extension",
        **settings,
    ).create_engine_config()


@contextlib.contextmanager
def worker(config, root, rank=0):
    ranks = config.parallel_config.tensor_parallel_size
    resolve_obj_by_qualname(config.parallel_config.worker_extension_cls)
    with set_current_vllm_config(config):
        distributed.init_distributed_environment(ranks, rank, f"file://{root}/group", rank, "gloo")
        distributed.initialize_model_parallel(ranks)
        try:
            model = get_model(vllm_config=config)
            yield WeightTransferEngineFactory.create_engine(
                config.weight_transfer_config, config, torch.device("cpu"), model
            )
        finally:
            distributed.destroy_model_parallel()
            distributed.destroy_distributed_environment()


def connect(engine, folder):
    engine.init_transfer_engine(engine.parse_init_info({"folder": folder}))


def update(engine, version):
    """`update_weights` is `receive_weights` and a wait for the GPU, which raises where there is none."""
    engine.start_weight_update()
    engine.receive_weights(engine.parse_update_info({"version": version}))
    engine.finish_weight_update()


def fresh_weights(checkpoint, **settings):
    config = config_for(checkpoint, **settings)
    with set_current_vllm_config(config):
        return get_model(vllm_config=config).state_dict()


def follow(engine, version, checkpoint, **settings):
    wanted = fresh_weights(checkpoint, **settings)
    assert differing(engine.model.state_dict(), wanted)
    update(engine, version)
    assert not differing(engine.model.state_dict(), wanted)


@pytest.mark.parametrize(
    ("family", "tied"),
    [("llama", True), ("llama", False), ("qwen2", True), ("qwen3", True), (REAL_MODEL, True)],
)
def test_weights_are_those_of_a_fresh_load(tmp_path, family, tied):
    trainer = Trainer(tmp_path, family, tied)
    with worker(config_for(trainer.first), tmp_path) as engine:
        connect(engine, trainer.updates)
        snapshot = trainer.save("snapshot")
        for _ in range(3):
            trainer.step()
        follow(engine, 0, snapshot)
        follow(engine, 3, trainer.save("updated"))


def serve_a_shard(rank, first, root, orders):
    with worker(config_for(first, tensor_parallel_size=2), root, rank) as engine:
        connect(engine, str(root / "updates"))
        for version, checkpoint in iter(orders.recv, None):
            follow(engine, version, checkpoint, tensor_parallel_size=2)
            orders.send(engine.model.lm_head.weight.shape[0])


def test_two_tensor_parallel_ranks(tmp_path):
    trainer = Trainer(tmp_path, tied=False)
    context = multiprocessing.get_context("spawn")
    pipes = []
    for rank in range(2):
        pipe, other = context.Pipe()
        context.Process(
            target=serve_a_shard, args=(rank, trainer.first, tmp_path, other), daemon=True
        ).start()
        other.close()
        pipes.append(pipe)
    for version in range(4):
        checkpoint = trainer.save(str(version))
        for pipe in pipes:
            pipe.send((version, checkpoint))
        assert [pipe.recv() for pipe in pipes] == [512, 512]
        trainer.step()
    for pipe in pipes:
        pipe.send(None)


def test_nan_is_refused_and_a_snapshot_leads_past_it(tmp_path):
    trainer = Trainer(tmp_path)
    with worker(config_for(trainer.first), tmp_path) as engine:
        connect(engine, trainer.updates)
        update(engine, 0)
        trainer.model.model.norm.weight.data[3] = torch.nan
        trainer.publish()
        with pytest.raises(hansa.DataError, match=r"model\.norm\.weight has become NaN"):
            update(engine, 1)
        trainer.model.model.norm.weight.data[3] = 2
        trainer.publish()
        trainer.folder.publish(trainer.sender, trainer.sender.snapshot())
        follow(engine, 2, trainer.save("mended"))


def test_a_version_that_is_not_there_is_refused(tmp_path):
    trainer = Trainer(tmp_path)
    with worker(config_for(trainer.first), tmp_path) as engine:
        for folder, version in (trainer.updates, 1), (str(tmp_path / "missing"), 0):
            connect(engine, folder)
            with pytest.raises(hansa.WrongBaseError, match=f"version {version} "):
                update(engine, version)


def test_another_architecture_is_refused(tmp_path):
    trainer = Trainer(tmp_path, "gemma")
    with (
        worker(config_for(trainer.first), tmp_path) as engine,
        pytest.raises(hansa.UnsupportedError, match="Gemma"),
    ):
        connect(engine, trainer.updates)


@pytest.mark.parametrize(
    ("settings", "cause"), [({"quantization": "fp8"}, "quantised"), ({"enable_lora": True}, "LoRA")]
)
def test_other_settings_are_refused(tmp_path, settings, cause):
    """Only the settings are real here, since such a model needs kernels."""
    trainer = Trainer(tmp_path)
    with worker(config_for(trainer.first), tmp_path) as plain:
        config = config_for(trainer.first, **settings)
        engine = WeightTransferEngineFactory.create_engine(
            config.weight_transfer_config, config, plain.device, plain.model
        )
        with pytest.raises(hansa.UnsupportedError, match=cause):
            connect(engine, trainer.updates)
