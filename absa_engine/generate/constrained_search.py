"""Arguments for transformers' search under our constraint, for options that no strategy has."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from transformers import LogitsProcessorList

from absa_engine.core.request import Prompt
from absa_engine.generate import rows
from absa_engine.generate.processor import ConstraintProcessor
from absa_engine.generate.settings import Settings


def inputs(
    prompts: Sequence[Prompt], heads: list[list[int]], mask: Tensor | None, pad: int, like: Tensor
) -> dict[str, Any]:
    """For `model.generate`. `heads` are what its output must begin with, and `mask` is theirs."""
    read = [list(prompt.source or prompt.prefix) for prompt in prompts]
    is_causal = not prompts[0].source
    ids = heads if is_causal else rows.padded(read, pad)
    if mask is None or not is_causal:
        mask = like.new_tensor(list(map(rows.mask_of, ids, read)))
    starts = {} if is_causal else {"decoder_start_token_id": [head[0] for head in heads]}
    return {"input_ids": like.new_tensor(ids), "attention_mask": mask, **starts}


def options(
    settings: Settings, prompts: Sequence[Prompt], constraint: str, ends: Sequence[int]
) -> dict[str, Any]:
    """The caller's, with the constraint after their own processors."""
    given = settings.as_arguments()
    processors = LogitsProcessorList(given.get("logits_processor") or ())
    # Even with no constraint, it forces start tokens such as mBART's language.
    if constraint != "none" or any(one.source and one.prefix[1:] for one in prompts):
        processors.append(ConstraintProcessor(prompts, constraint))
    stops = rows.as_list(given.get("eos_token_id"))
    if constraint != "none" or not stops:  # a constraint ends an answer with its own
        stops += [end for end in ends if end not in stops]
    if given.get("stop_strings"):
        given.setdefault("tokenizer", prompts[0].grammar.vocabulary.tokenizer)
    return given | {"logits_processor": processors, "eos_token_id": stops}
