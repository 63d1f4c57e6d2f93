"""CTranslate2 and vLLM on a model with random weights, for a given number of tokens a prompt."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

# From prompts and the number of tokens wanted for each, to the numbers written.
Write = Callable[[Sequence[list[int]], Sequence[int]], list[int]]


def ctranslate2(model: Any, tokenizer: Any) -> Write:
    import ctranslate2
    from ctranslate2.converters import TransformersConverter

    is_causal, device = not model.config.is_encoder_decoder, model.device.type
    with TemporaryDirectory() as name:
        folder, whole = Path(name), deepcopy(tokenizer)
        whole.add_tokens([f"<{id_}>" for id_ in range(len(whole), model.config.vocab_size)])
        whole.unk_token = whole.bos_token = whole.pad_token
        model.save_pretrained(folder / "model")
        whole.save_pretrained(folder / "model")
        TransformersConverter(str(folder / "model")).convert(str(folder / "converted"))
        loaded = (ctranslate2.Generator if is_causal else ctranslate2.Translator)(
            str(folder / "converted"),
            device,
            compute_type="bfloat16" if device == "cuda" else "auto",
        )

    def write(prompts: Sequence[list[int]], lengths: Sequence[int]) -> list[int]:
        pieces, written = list(map(whole.convert_ids_to_tokens, prompts)), [0] * len(prompts)

        def has_enough(step: Any) -> bool:
            written[step.batch_id] += 1
            return written[step.batch_id] == lengths[step.batch_id]

        shared = {"beam_size": 1, "callback": has_enough, "suppress_sequences": [[whole.eos_token]]}
        if is_causal:
            most = max(lengths) + max(map(len, prompts))
            loaded.generate_batch(pieces, max_length=most, include_prompt_in_result=False, **shared)
        else:
            loaded.translate_batch(pieces, max_decoding_length=max(lengths), **shared)
        return written

    return write


def vllm(model: Any, tokenizer: Any) -> Write | None:
    """It has no T5. It makes random weights of its own."""
    if model.config.is_encoder_decoder:
        return None
    from vllm import LLM, SamplingParams

    with TemporaryDirectory() as folder:
        config = deepcopy(model.config)
        config.architectures = [type(model).__name__]
        config.save_pretrained(folder)
        loaded = LLM(
            folder,
            load_format="dummy",
            dtype="bfloat16",
            skip_tokenizer_init=True,
            enable_prefix_caching=False,  # or it would know the prompts from the round before
            gpu_memory_utilization=0.35,
            max_model_len=512,
        )

    def write(prompts: Sequence[list[int]], lengths: Sequence[int]) -> list[int]:
        greedy = {"temperature": 0, "ignore_eos": True, "detokenize": False}
        limits = [SamplingParams(max_tokens=length, **greedy) for length in lengths]
        inputs = [{"prompt_token_ids": prompt} for prompt in prompts]
        return [
            len(one.outputs[0].token_ids) for one in loaded.generate(inputs, limits, use_tqdm=False)
        ]

    return write
