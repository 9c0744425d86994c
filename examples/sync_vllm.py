"""A weight-transfer engine for vLLM, named "hansa", with which each worker follows a `hansa.sync.Folder`.

docs/sync-servers.md says how to use it, and what has been run.
"""

from dataclasses import dataclass

from vllm.distributed.weight_transfer import WeightTransferEngine, WeightTransferEngineFactory
from vllm.model_executor.model_loader.checkpoint_weight_patch import (
    CheckpointWeightPatch,
    load_checkpoint_weight_patches,
)

import hansa
from hansa import sync

# Their loaders only slice and copy, and they keep nothing that is computed from a weight.
ARCHITECTURES = {"LlamaForCausalLM", "Qwen2ForCausalLM", "Qwen3ForCausalLM"}


@dataclass
class Source:
    folder: str


@dataclass
class Target:
    version: int


class Engine(WeightTransferEngine[Source, Target]):
    init_info_cls = Source
    update_info_cls = Target
    supports_draft_weight_update = False

    def init_transfer_engine(self, source: Source) -> None:
        architecture = self.model_config.hf_config.architectures[0]
        obstacles = {
            f"a {architecture}": architecture not in ARCHITECTURES,
            "quantised weights": self.model_config.quantization,
            "a model with LoRA": self.vllm_config.lora_config,
            # vLLM's CPU kernels keep a packed copy, and empty the parameter.
            "packed weights": not all(weight.numel() for weight in self.model.parameters()),
        }
        for obstacle in filter(obstacles.get, obstacles):
            raise hansa.UnsupportedError(f"cannot patch {obstacle} in place; send whole weights instead")
        self.folder, self.relay = sync.Folder(source.folder), sync.Relay(self.load, "pt")

    def load(self, name: str, change: sync.Change) -> None:
        values = change.values.to(self.device)
        if change.positions is not None and values.isnan().any():
            # After a DataError, the folder leads on to a later snapshot.
            raise hansa.DataError(f"{name} has become NaN, which vLLM takes for unchanged; send a snapshot")
        patch = CheckpointWeightPatch(name, change.shape, values.dtype, values, change.positions)
        load_checkpoint_weight_patches(self.model, [patch])

    def receive_weights(self, target: Target) -> None:
        # Each rank polls for itself, and they must not serve a mixture of versions.
        self.folder.poll(self.relay, until=target.version)
        if self.relay.run is None or self.relay.version != target.version:
            raise hansa.WrongBaseError(f"version {target.version} is out of reach for {self.relay}")

    def start_weight_update(self) -> None:
        """Patches go into the live weights, so there is nothing to prepare, finish or release."""

    finish_weight_update = shutdown = start_weight_update


class Extension:
    """Named as `worker_extension_cls`, it makes each worker import this file."""


WeightTransferEngineFactory.register_engine("hansa", Engine)
