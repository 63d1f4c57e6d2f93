"""Models whose weights do not lie whole on one device: FSDP, ZeRO-3 and device maps."""

import torch
from torch import nn

from absa_engine.models.wrappers import all_modules


def is_sharded(model: nn.Module) -> bool:
    """Whether each forward gathers the weights from all ranks."""
    modules = all_modules(model)
    in_fsdp = any("_is_fsdp_managed_module" in vars(module) for module in modules)
    return in_fsdp or any("ds_id" in vars(weight) for weight in _weights(modules))


def is_whole(model: nn.Module) -> bool:
    """Whether the weights can be read where they lie."""
    if is_sharded(model):
        return False
    weights = _weights(modules := all_modules(model))
    if any(type(weight).__name__ == "DTensor" for weight in weights):
        raise ValueError(
            "The engine does not support tensor parallelism. Use DDP, FSDP or a device map."
        )
    return len({weight.device for weight in weights}) == 1 and not any(map(_is_offloaded, modules))


def input_device(model: nn.Module) -> torch.device:
    """Accelerate's hooks move inputs on from here."""
    devices = (weight.device for weight in model.parameters() if not weight.is_meta)
    return next(devices, torch.device("cpu"))


def reshard(model: nn.Module) -> None:
    """FSDP keeps its root's weights gathered for a backward pass, which decoding does not make."""
    for module in all_modules(model):
        if hasattr(type(module), "reshard"):
            module.reshard()


def _is_offloaded(module: nn.Module) -> bool:
    return getattr(vars(module).get("_hf_hook"), "offload", False) is True


def _weights(modules: list[nn.Module]) -> list[nn.Parameter]:
    return [one for module in modules for one in module._parameters.values() if one is not None]
