"""Rewrites a text the way a checkpoint's training data was written."""

import unicodedata
from collections.abc import Callable, Sequence

import regex

# BERT's basic tokenizer, which made the public ACOS files, counts ASCII symbols as punctuation.
_WORD_OR_PUNCTUATION = regex.compile(r"[^\s\p{P}$+<=>^`|~]+|\S")


def _strip_accents(text: str) -> str:
    bare = regex.sub(r"\p{Mn}", "", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", bare)


def _split_punctuation(text: str) -> str:
    return " ".join(_WORD_OR_PUNCTUATION.findall(text))


STEPS: dict[str, Callable[[str], str]] = {
    "lowercase": str.lower,
    "strip_accents": _strip_accents,
    "split_punctuation": _split_punctuation,
}


def normalise(text: str, steps: Sequence[str]) -> str:
    for step in steps:
        text = STEPS[step](text)
    return text
