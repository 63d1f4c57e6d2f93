"""Gives a Hugging Face model to our own forward if that reproduces it, or to the generic one."""

import warnings
from typing import Any

import torch

from absa_engine.backends.base import Backend
from absa_engine.grammar.prompts import Conventions
from absa_engine.models import bart, llama, t5
from absa_engine.models.backbone import Backbone
from absa_engine.models.deviations import deviation
from absa_engine.models.generic import GenericModel
from absa_engine.models.sharding import is_whole
from absa_engine.models.wrappers import unwrap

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


@torch.no_grad()
def build_backbone(model: Any, backend: Backend) -> Backbone:
    inner = unwrap(model)
    build = (
        _FAMILIES[type(inner).__name__] if is_whole(inner) and is_of_our_families(inner) else None
    )
    if build and (reason := deviation(inner)):
        message = f"The engine runs this model's own forward, which is slower: {reason}."
        warnings.warn(message, stacklevel=1)
        build = None
    return build(inner, backend) if build else GenericModel(model, backend)


def is_of_our_families(model: Any) -> bool:
    kind = type(model)
    return kind.__name__ in _FAMILIES and kind.__module__.startswith("transformers.")


def conventions_of(model: Any) -> Conventions:
    """The special tokens that `model.generate` would use."""
    model = unwrap(model)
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
