"""Undoes what `model.generate` does to its arguments before it calls `custom_generate`."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from absa_engine.generate.options import DEFAULTS

# What transformers builds from options that reach us in the generation config as well.
_BUILT_FROM = {
    "MaxLengthCriteria": "max_length",
    "MaxTimeCriteria": "max_time",
    "EosTokenCriteria": "eos_token_id",
    "TemperatureLogitsWarper": "do_sample",
    "TopKLogitsWarper": "do_sample",
    "TopPLogitsWarper": "do_sample",
    "ForcedBOSTokenLogitsProcessor": "forced_bos_token_id",
    "ForcedEOSTokenLogitsProcessor": "forced_eos_token_id",
    "MinLengthLogitsProcessor": "min_length",
    "NoRepeatNGramLogitsProcessor": "no_repeat_ngram_size",
    "RepetitionPenaltyLogitsProcessor": "repetition_penalty",
    "NoBadWordsLogitsProcessor": "bad_words_ids",
    "SuppressTokensLogitsProcessor": "suppress_tokens",
    "SuppressTokensAtBeginLogitsProcessor": "begin_suppress_tokens",
    "MinNewTokensLengthLogitsProcessor": "min_new_tokens",
    "SequenceBiasLogitsProcessor": "sequence_bias",
    "EncoderRepetitionPenaltyLogitsProcessor": "encoder_repetition_penalty",
    "EncoderNoRepeatNGramLogitsProcessor": "encoder_no_repeat_ngram_size",
    "ExponentialDecayLengthPenalty": "exponential_decay_length_penalty",
    "InfNanRemoveLogitsProcessor": "remove_invalid_values",
    "UnbatchedClassifierFreeGuidanceLogitsProcessor": "guidance_scale",
    "WatermarkLogitsProcessor": "watermarking_config",
    "SynthIDTextWatermarkLogitsProcessor": "watermarking_config",
    "LogitNormalization": "renormalize_logits",
    "MinPLogitsWarper": "min_p",
    "TopHLogitsWarper": "top_h",
    "TypicalLogitsWarper": "typical_p",
    "EpsilonLogitsWarper": "epsilon_cutoff",
    "EtaLogitsWarper": "eta_cutoff",
    "StopStringCriteria": "stop_strings",
}
# Transformers' own preparations for a forward that we do not run.
_PREPARED = {"encoder_outputs", "past_key_values", "cache", "position_ids", "logits_to_keep"}
_OFF = DEFAULTS | {"max_length": None}


def original_arguments(
    decoder_ids: Tensor,
    inputs: Tensor,
    config: Any,
    model_arguments: Mapping[str, Any],
    model_config: Any,
) -> dict[str, Any]:
    """For `Engine.generate`. Rows were repeated for each beam or sample."""
    copies = len(decoder_ids) // len(inputs)
    given = {name: value for name, value in model_arguments.items() if name not in _PREPARED}
    if model_config.is_encoder_decoder:
        given["decoder_input_ids"] = decoder_ids
    given = {k: v[::copies] if isinstance(v, Tensor) else v for k, v in given.items()}
    if not model_config.is_encoder_decoder and given.get("attention_mask") is None:
        given["attention_mask"] = torch.ones_like(inputs)  # a mask of ones is dropped on the way
    return given | {"input_ids": inputs, "max_new_tokens": config.max_length - decoder_ids.shape[1]}


def added_by_caller(steps: Iterable[Any], config: Any) -> list[Any]:
    """Those of the logits processors or stopping criteria that no option explains."""
    options = ((step, _BUILT_FROM.get(type(step).__name__, "")) for step in steps)
    return [step for step, name in options if getattr(config, name, None) in (None, _OFF.get(name))]
