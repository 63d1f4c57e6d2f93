"""The tokens of a text's words, from which a draft finishes a word that an answer has begun."""

import re
from typing import Any

_WORD = re.compile(r"\w{2,}")
_MOST_WORDS = 256  # the last ones, since a prompt's examples come before its text


def word_tokens(tokenizer: Any, text: str) -> list[list[int]]:
    """With a space before each word and without, since a bracket or a quote may change them all."""
    if not (words := list(dict.fromkeys(reversed(_WORD.findall(text))))[:_MOST_WORDS]):
        return []
    spellings = [*words, *(f" {word}" for word in words)]
    encoded = tokenizer(spellings, add_special_tokens=False, return_attention_mask=False)
    return [tokens for tokens in encoded["input_ids"] if len(tokens) > 1]
