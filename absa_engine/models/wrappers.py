"""What training puts around a model: adapters, data parallelism, compilation and dropout."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import Any

import torch
from torch.nn.parallel import DataParallel, DistributedDataParallel

_OTHER_WRAPPERS = ("DeepSpeedEngine", "FullyShardedDataParallel")
# These act on each token independently and merge exactly. Each is tested against PEFT.
PEFT_METHODS = ("LORA", "ADALORA", "IA3", "LOHA", "LOKR", "OFT", "VERA", "TRAINABLE_TOKENS")


def unwrap(model: Any) -> Any:
    """As `innermost`, for a model that the engine can decode with."""
    for wrapper in _wrappers(model):
        check_adapters(wrapper)
    return innermost(model)


def innermost(model: Any) -> Any:
    """The transformers model inside. Its layers still hold any adapters."""
    *_, model = _wrappers(model)
    if not hasattr(model, "can_generate") or not model.can_generate():
        raise ValueError(
            f"{type(model).__name__} cannot generate. "
            "Load it with AutoModelForSeq2SeqLM or AutoModelForCausalLM."
        )
    return model


def module_to_call(model: Any) -> Any:
    """FSDP and some PEFT methods, such as X-LoRA, work only through their wrapper.

    Other wrappers are bypassed, since PEFT's would skip the hooks on the model itself.
    """
    *outer, inner = _wrappers(model)
    if roots := list(filter(_is_fsdp_root, outer)):
        return roots[0]
    return outer[-1] if outer and other_peft_methods(outer[-1]) else inner


def all_modules(model: torch.nn.Module) -> list[Any]:
    """As `modules()`, but quicker. A live model is walked several times for each call."""
    found, seen = [model], {model}
    for module in found:
        for child in module._modules.values():
            if child is not None and child not in seen:
                seen.add(child)
                found.append(child)
    return found


def other_peft_methods(model: Any) -> list[str]:
    """The model's PEFT methods that we neither merge nor support in our forward."""
    configs = getattr(model, "peft_config", {}).values()
    return [
        "Arrow" if getattr(config, "arrow_config", None) else config.peft_type.value
        for config in configs
        if config.peft_type.value not in PEFT_METHODS or getattr(config, "arrow_config", None)
    ]


def _wrappers(model: Any) -> Iterator[Any]:
    """From the outermost in, and last the model itself."""
    while True:
        yield model
        if isinstance(model, DataParallel | DistributedDataParallel) or _is_a(
            model, _OTHER_WRAPPERS
        ):
            model = model.module
        elif hasattr(model, "_orig_mod"):  # torch.compile
            model = model._orig_mod
        elif hasattr(model, "get_base_model"):
            model = model.get_base_model()
        else:
            return


def check_adapters(model: Any) -> None:
    for config in getattr(model, "peft_config", {}).values():
        if config.is_prompt_learning or config.is_adaption_prompt:
            raise ValueError(f"{config.peft_type.value} adapters are not supported. Use LoRA.")
        if getattr(config, "alora_invocation_tokens", None):
            raise ValueError("Activated LoRA adapters are not supported. Use plain LoRA.")


@contextmanager
def without_dropout(model: torch.nn.Module) -> Iterator[None]:
    """Put modules in eval mode, and restore each one's mode afterwards."""
    training = [
        module
        for module in all_modules(model)
        # In evaluation mode, bitsandbytes repacks a CPU layer's weights for good.
        if module.training and not type(module).__module__.startswith("bitsandbytes")
    ]
    # These run in C, where Ctrl-C cannot strike and leave the model with only some of its dropout.
    attributes = list(map(vars, training))
    switch_off, switch_on = (
        map(dict.update, attributes, repeat({"training": mode})) for mode in (False, True)
    )
    try:
        list(switch_off)
        yield
    finally:
        list(switch_on)


def _is_fsdp_root(model: Any) -> bool:
    return _is_a(model, ("FullyShardedDataParallel", "FSDPModule"))


def _is_a(model: Any, names: tuple[str, ...]) -> bool:
    """By name, as not every build of torch can import these classes."""
    return any(kind.__name__ in names for kind in type(model).__mro__)
