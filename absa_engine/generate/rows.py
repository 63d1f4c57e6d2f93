"""The rows of `input_ids` as prompts, and answers as rows."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from absa_engine.grammar.frames import Frames
from absa_engine.grammar.vocabulary import Vocabulary

IGNORED = -100  # transformers' label for a token that has no loss
_LEAST_TRUNCATED = 16  # nobody cuts prompts shorter than this


def unpadded(
    input_ids: Tensor, attention_mask: Tensor | None, padding: set[int]
) -> list[list[int]]:
    """Without a mask, the `padding` tokens at either end of a row are taken for padding."""
    if not torch.is_tensor(input_ids) or input_ids.dim() != 2 or input_ids.is_floating_point():
        raise ValueError("input_ids must be a tensor of token ids, [rows, tokens].")
    if attention_mask is None:
        real = ~torch.isin(input_ids, input_ids.new_tensor(list(padding)))
        attention_mask = (real.cumsum(1) > 0) & (real.flip(1).cumsum(1) > 0).flip(1)
    if attention_mask.shape != input_ids.shape:
        raise ValueError(f"attention_mask must have input_ids' shape, {tuple(input_ids.shape)}.")
    rows = zip(input_ids.cpu(), attention_mask.cpu().bool(), strict=True)
    return [row[mask].tolist() for row, mask in rows]


def without_answer(row: list[int], labels: Sequence[int], frames: Frames) -> list[int]:
    """A causal model's training row, cut at the end of its prompt. `labels` may be empty."""
    first = next((i for i, label in enumerate(labels) if label != IGNORED), None)
    # Some collators hide only the first label, which nothing predicts.
    if first is not None and first > 1 and frames.text(row[:first]) is not None:
        return row[:first]
    if (length := frames.prompt_length(row)) is not None:
        return row[:length]
    if first is not None and not frames.usual.after:
        raise ValueError(
            "Nothing shows where the gold answer begins, since the prompt ends with the text. "
            f"Set the prompt's labels to {IGNORED}."
        )
    return row


def texts_in(
    prompts: Sequence[list[int]], frames: Frames, vocabulary: Vocabulary, *, must_match: bool
) -> list[str]:
    """A row in other wording is all text. If rows `must_match`, that goes for cut ones alone."""
    texts, width = list(map(frames.text, prompts)), max(map(len, prompts))
    for row, prompt in enumerate(prompts):
        if texts[row] is not None:
            continue
        texts[row] = vocabulary.tokenizer.decode(prompt, skip_special_tokens=True).strip()
        if must_match and len(prompt) == width >= _LEAST_TRUNCATED:
            warnings.warn(
                f"A row of input_ids does not match the template, and seems to be cut at {width} "
                "tokens. Its terms may come from any part of it.",
                stacklevel=5,
            )
        elif must_match:
            before, after = (part.decode(errors="replace") for part in frames.usual[:2])
            shown = vocabulary.tokenizer.decode(prompt)
            raise ValueError(
                f"Row {row} of input_ids does not match the template: {shown!r}. "
                f"It should be {f'{before} TEXT {after}'.lstrip()!r}. "
                "Check the template and any truncation, or give the sentences as texts=."
            )
    return [text or "" for text in texts]


def as_list(tokens: Any) -> list[int]:
    """Of an option that may be one token, several or None."""
    return [] if tokens is None else torch.as_tensor(tokens).flatten().tolist()


def padded(sequences: Sequence[list[int]], pad: int, *, left: bool = False) -> list[list[int]]:
    width = max(map(len, sequences))
    fills = ([pad] * (width - len(row)) for row in sequences)
    return [fill + row if left else row + fill for row, fill in zip(sequences, fills, strict=True)]


def mask_of(row: list[int], unpadded: list[int]) -> list[int]:
    """The attention mask that leaves just those tokens of a row."""
    length = len(unpadded)
    first = next(at for at in range(len(row)) if row[at : at + length] == unpadded)
    return [int(first <= at < first + length) for at in range(len(row))]
