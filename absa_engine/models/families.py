"""Gives a Hugging Face model to our own forward if that reproduces it, or to the generic one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from absa_engine.grammar.prompts import Conventions
from absa_engine.models import bart, llama, t5
from absa_engine.models.backbone import Backbone
from absa_engine.models.generic import GenericModel
from absa_engine.models.linear import Binder

# By exact class: a subclass, or remote code of the same name, may have another forward.
_FAMILIES = {
    "T5ForConditionalGeneration": t5.build,
    "MT5ForConditionalGeneration": t5.build,
    "BartForConditionalGeneration": bart.build,
    "MBartForConditionalGeneration": bart.build,
    "LlamaForCausalLM": llama.build,
    "MistralForCausalLM": llama.build,
    "Qwen2ForCausalLM": llama.build,
    "Qwen3ForCausalLM": llama.build,
}


def check_adapters(model: Any) -> None:
    for config in getattr(model, "peft_config", {}).values():
        if config.is_prompt_learning or config.is_adaption_prompt:
            raise ValueError(f"{config.peft_type.value} adapters are not supported. Use LoRA.")
        if getattr(config, "alora_invocation_tokens", None):
            raise ValueError("Activated LoRA adapters are not supported. Use plain LoRA.")


@torch.no_grad()
def build_backbone(model: Any, bind: Binder) -> Backbone:
    model = _unwrap(model)
    kind = type(model)
    if len(devices := {str(weight.device) for weight in model.parameters()}) > 1:
        raise ValueError(f"The model is spread over {sorted(devices)}. Put it on one device.")
    build = _FAMILIES.get(kind.__name__) if kind.__module__.startswith("transformers.") else None
    if build is None or (build is llama.build and not llama.reproduces(model.config)):
        return GenericModel(model)
    return build(model, bind)


def conventions_of(model: Any) -> Conventions:
    """The special tokens that `model.generate` would use."""
    model = _unwrap(model)
    generation = model.generation_config
    ends = generation.eos_token_id
    ends = (ends,) if isinstance(ends, int) else tuple(ends or ())
    if not model.config.is_encoder_decoder:
        return Conventions(end_tokens=ends)
    is_mbart = model.config.model_type == "mbart"
    fallback = (
        generation.pad_token_id if generation.bos_token_id is None else generation.bos_token_id
    )
    start = generation.decoder_start_token_id
    if start is None:
        start = ends[0] if is_mbart else fallback
    return Conventions(start, generation.forced_bos_token_id, ends, needs_language=is_mbart)


def vocabulary_size(model: Any) -> int:
    return _unwrap(model).config.get_text_config(decoder=True).vocab_size


def _unwrap(model: Any) -> Any:
    """The transformers model inside a PEFT model. Its layers still hold the adapters."""
    check_adapters(model)
    model = model.get_base_model() if hasattr(model, "get_base_model") else model
    if not hasattr(model, "can_generate") or not model.can_generate():
        raise ValueError(
            f"{type(model).__name__} cannot generate. "
            "Load it with AutoModelForSeq2SeqLM or AutoModelForCausalLM."
        )
    return model


@contextmanager
def without_dropout(model: torch.nn.Module) -> Iterator[None]:
    """For the modules that run their own forward. Their modes are put back afterwards."""
    training = [
        module
        for module in model.modules()
        # In evaluation mode, bitsandbytes repacks a CPU layer's weights for good.
        if module.training and not type(module).__module__.startswith("bitsandbytes")
    ]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True
