"""Which of `model.generate`'s options need what."""

from collections.abc import Mapping
from typing import Any

from transformers import GenerationConfig

DEFAULTS = GenerationConfig._get_default_generation_params()
# These say how to run a forward that we do not run. The tokens are the same either way.
HINTS = {
    *("use_cache", "cache_implementation", "cache_config", "max_cache_len"),
    *("disable_compile", "compile_config", "prefill_chunk_size", "low_memory"),
}
# The engine's own strategies follow these.
NATIVE = HINTS | {
    *("max_length", "max_new_tokens", "num_return_sequences", "return_dict_in_generate"),
    *("do_sample", "temperature", "top_k", "top_p"),
    *("num_beams", "length_penalty", "early_stopping"),
    *("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"),
    *("forced_bos_token_id", "forced_eos_token_id"),
}
# Transformers' search follows these, and asks the model for nothing but logits.
ON_LOGITS = NATIVE | {
    *("input_ids", "inputs", "attention_mask", "decoder_input_ids", "labels"),
    *("output_scores", "output_logits", "streamer"),
    *("logits_processor", "prefix_allowed_tokens_fn", "renormalize_logits"),
    *("stopping_criteria", "stop_strings", "tokenizer", "max_time"),
    *("min_length", "min_new_tokens", "exponential_decay_length_penalty"),
    *("min_p", "top_h", "typical_p", "epsilon_cutoff", "eta_cutoff"),
    *("repetition_penalty", "encoder_repetition_penalty"),
    *("no_repeat_ngram_size", "encoder_no_repeat_ngram_size"),
    *("bad_words_ids", "sequence_bias", "suppress_tokens", "begin_suppress_tokens"),
    *("remove_invalid_values", "watermarking_config"),
}
_IN_CONFIG = set(vars(GenerationConfig()))
_KNOWN = _IN_CONFIG | ON_LOGITS | {"synced_gpus"}


def set_in(config: Any) -> dict[str, Any]:
    """A generation config's options that are set."""
    return {
        name: value
        for name, value in ({} if config is None else vars(config)).items()
        if value is not None and name in _IN_CONFIG - {"transformers_version"} and name[0] != "_"
    }


def beyond(served: set[str], options: Mapping[str, Any]) -> list[str]:
    """The options that are switched on, and are not among those."""
    return [
        name
        for name, value in options.items()
        if (name not in served and not _is_off(name, value))
        or (name == "cache_implementation" and value in ("quantized", "paged"))  # no mere hints
    ]


def _is_off(name: str, value: Any) -> bool:
    if value is None or name not in _KNOWN:
        return value is None
    return value == DEFAULTS[name] if DEFAULTS.get(name) else not value
