"""Models whose weights do not lie whole on one device: FSDP, ZeRO-3 and device maps."""

import torch
from torch import nn


def is_sharded(model: nn.Module) -> bool:
    """Whether each forward gathers the weights from all ranks."""
    return any(
        vars(module).get("_is_fsdp_managed_module", False)
        or any(hasattr(weight, "ds_id") for weight in module._parameters.values())
        for module in model.modules()
    )


def is_whole(model: nn.Module) -> bool:
    """Whether the weights can be read where they lie."""
    if is_sharded(model):
        return False
    devices = set()
    for weight in model.parameters():
        if type(weight).__name__ == "DTensor":
            raise ValueError(
                "The engine does not support tensor parallelism. Use DDP, FSDP or a device map."
            )
        devices.add(weight.device)
    return len(devices) == 1 and not any(map(_is_offloaded, model.modules()))


def input_device(model: nn.Module) -> torch.device:
    """Accelerate's hooks move inputs on from here."""
    devices = (weight.device for weight in model.parameters() if not weight.is_meta)
    return next(devices, torch.device("cpu"))


def reshard(model: nn.Module) -> None:
    """FSDP keeps its root's weights gathered for a backward pass, which decoding does not make."""
    for module in model.modules():
        if hasattr(type(module), "reshard"):
            module.reshard()  # type: ignore[operator]


def _is_offloaded(module: nn.Module) -> bool:
    return getattr(vars(module).get("_hf_hook"), "offload", False) is True
