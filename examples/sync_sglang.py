"""Brings an `sglang.Engine` to the latest version in a `hansa.sync.Folder`.

The relay stays in the engine's own process, since an error in a worker ends the server. The workers get only
positions and values. docs/sync-servers.md says how to use it, and what has been run.
"""

from typing import Any

import torch
import transformers

import hansa
from hansa import sync

LOADER = f"{__name__}.load_in_worker"

# Their loaders only slice and copy, and they keep nothing that is computed from a weight.
ARCHITECTURES = {"LlamaForCausalLM", "Qwen2ForCausalLM", "Qwen3ForCausalLM"}


class Patch(torch.Tensor):
    """Copying it, or a slice of it, leaves the destination as it is wherever the patch holds NaN."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch.Tensor.copy_:
            plain: Any = super()
            return plain.__torch_function__(func, types, args, kwargs)
        weight, patch = args[0], args[1].as_subclass(torch.Tensor).to(args[0])
        return torch.where(patch.isnan(), weight, patch, out=weight)


def load_in_worker(model: Any, tensors: list[tuple[str, torch.Tensor]]) -> None:
    """The model's own loader fuses and shards the tensor."""
    if any(getattr(module, "use_intel_amx_backend", False) for module in model.modules()):
        raise hansa.UnsupportedError("cannot patch weights that are packed for AMX; send whole ones instead")
    (name, values), (_, shape), *sparse = tensors
    if sparse:
        patch = values.new_full((int(shape.prod()),), torch.nan)
        patch[sparse[0][1]] = values
        values = patch.as_subclass(Patch)
    with torch.no_grad():
        model.load_weights([(name, values.view(shape.tolist()))])


def check(success: bool, message: str) -> None:
    if not success:
        raise RuntimeError(f"SGLang refused the weights: {message}")


class Updater:
    """The engine must have been started with `custom_weight_loader=[LOADER]`."""

    def __init__(self, engine: Any, folder: sync.Folder) -> None:
        settings, config = engine.server_args, engine.tokenizer_manager.model_config
        architecture = config.hf_config.architectures[0]
        obstacles = {
            f"a {architecture}": architecture not in ARCHITECTURES,
            "quantised weights": config.quantization,
            "a model with LoRA": settings.enable_lora or settings.lora_paths,
            "a draft model": settings.speculative_algorithm,
        }
        for obstacle in filter(obstacles.get, obstacles):
            raise hansa.UnsupportedError(f"cannot patch {obstacle} in place; send whole weights instead")
        if LOADER not in (settings.custom_weight_loader or ()):
            raise hansa.ArgumentError(f"start the engine with custom_weight_loader=[{LOADER!r}]")
        # SGLang only warns of a name that it does not know, and cuts its shard from any larger tensor.
        with torch.device("meta"):
            weights = getattr(transformers, architecture)(config.hf_config).state_dict()
        self.shapes = {name: weight.shape for name, weight in weights.items()}
        self.engine, self.folder, self.relay = engine, folder, sync.Relay(self.load, "pt")

    def load(self, name: str, change: sync.Change) -> None:
        if self.shapes.get(name) != change.shape:
            raise hansa.WrongBaseError(f"the served model has no tensor {name!r} of shape {change.shape}")
        tensors = [(name, change.values), ("shape", torch.tensor(change.shape))]
        if change.positions is not None:
            if change.values.isnan().any():
                # After a DataError, the folder leads on to a later snapshot.
                raise hansa.DataError(f"{name} has become NaN, which stands for unchanged; send a snapshot")
            tensors.append(("positions", change.positions))
        check(*self.engine.update_weights_from_tensor(tensors, LOADER, flush_cache=False))

    def poll(self) -> bool:
        """Returns whether the weights changed. No request may be running."""
        flushed = self.engine.flush_cache()
        check(flushed.success, flushed.message)
        check(*self.engine.begin_weight_update())
        try:
            return self.folder.poll(self.relay)
        finally:
            check(*self.engine.end_weight_update())
