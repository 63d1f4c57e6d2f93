"""Models whose weights do not lie whole on one device: FSDP, ZeRO-3 and device maps."""

import torch
from torch import nn

from absa_engine.models.wrappers import all_modules


def is_sharded(model: nn.Module) -> bool:
    """Whether each forward gathers the weights from all ranks."""
    return _are_sharded(modules := all_modules(model), _weights(modules))


def is_whole(model: nn.Module) -> bool:
    """Whether the weights can be read where they lie."""
    weights = _weights(modules := all_modules(model))
    is_split = any(map(_is_offloaded, modules)) or any(map(_is_distributed, weights))
    return (
        not (is_split or _are_sharded(modules, weights)) and len({w.device for w in weights}) == 1
    )


def check_no_tensor_parallelism(model: nn.Module) -> None:
    """Its ranks would all have to decode the same texts."""
    if not is_sharded(model) and any(map(_is_distributed, model.parameters())):
        raise ValueError(
            "The engine does not support tensor parallelism. Use DDP, FSDP or a device map."
        )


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


def _are_sharded(modules: list[nn.Module], weights: list[nn.Parameter]) -> bool:
    in_fsdp = any("_is_fsdp_managed_module" in vars(module) for module in modules)
    return in_fsdp or any("ds_id" in vars(weight) for weight in weights)


def _is_distributed(weight: nn.Parameter) -> bool:
    return type(weight).__name__ == "DTensor"
