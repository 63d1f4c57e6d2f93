"""Turns a Hugging Face model into our transformer, or refuses it by name."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from absa_engine.models import llama, t5
from absa_engine.models.linear import Binder
from absa_engine.models.transformer import Transformer

_FAMILIES = {"t5": t5.build, "mt5": t5.build, "llama": llama.build}


def check_family(model_type: str | None) -> None:
    if model_type not in _FAMILIES:
        raise ValueError(
            f"Models of type {model_type!r} are not supported. "
            f"Supported types: {', '.join(_FAMILIES)}."
        )


def check_adapters(model: Any) -> None:
    for config in getattr(model, "peft_config", {}).values():
        if config.is_prompt_learning or config.is_adaption_prompt:
            raise ValueError(f"{config.peft_type.value} adapters are not supported. Use LoRA.")
        if getattr(config, "alora_invocation_tokens", None):
            raise ValueError("Activated LoRA adapters are not supported. Use plain LoRA.")


def _unwrap(model: Any) -> Any:
    """The transformers model inside a PEFT model. Its layers still hold the adapters."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


@torch.no_grad()
def build_transformer(model: Any, bind: Binder) -> Transformer:
    check_adapters(model)
    model = _unwrap(model)
    model_type = getattr(getattr(model, "config", None), "model_type", None)
    check_family(model_type)
    if not hasattr(model, "lm_head"):
        raise ValueError(
            f"{type(model).__name__} cannot generate. "
            "Load it with AutoModelForSeq2SeqLM or AutoModelForCausalLM."
        )
    if len(devices := {str(weight.device) for weight in model.parameters()}) > 1:
        raise ValueError(f"The model is spread over {sorted(devices)}. Put it on one device.")
    return _FAMILIES[str(model_type)](model, bind)


def end_tokens(model: Any) -> list[int]:
    """The tokens at which `model.generate` would stop."""
    tokens = _unwrap(model).generation_config.eos_token_id
    return [tokens] if isinstance(tokens, int) else list(tokens or ())


@contextmanager
def without_dropout(model: torch.nn.Module) -> Iterator[None]:
    """Adapters are run through their own modules, which would drop inputs in training mode."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True
