"""Validates input texts, so that one over a limit is refused before any work is done."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

MAX_TEXT_CHARACTERS = 20_000
MAX_REVIEW_CHARACTERS = 100_000  # for a text that is split into sentences
MAX_PROMPT_TOKENS = 4096


class BadTextError(ValueError):
    """One text is at fault, and not the call's settings."""


def as_text(value: Any) -> str:
    """Convert a cell to str. None, NaN, pandas' NA and Arrow's null become ""."""
    if hasattr(value, "as_py"):
        value = value.as_py()
    is_nan = isinstance(value, float) and math.isnan(value)
    if value is None or is_nan or type(value).__name__ == "NAType":
        return ""
    if not isinstance(value, str):
        raise BadTextError(f"it is a {type(value).__name__}. Give strings only.")
    return str(value)


def check_text(text: str, *, split: bool = False) -> None:
    if len(text) > (limit := MAX_REVIEW_CHARACTERS if split else MAX_TEXT_CHARACTERS):
        cure = "Cut it into parts" if split else "Split it into sentences, as split=True does"
        raise BadTextError(f"it has {len(text)} characters. The limit is {limit}. {cure}.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadTextError("it is not valid Unicode. Check how it was read.") from None


def as_rows(texts: Iterable[Any]) -> list[Any]:
    """A string is one text. A table is refused, since it would give its column names."""
    if hasattr(texts, "column_names") or hasattr(texts, "iterrows"):
        raise ValueError('Give one column of the table, as in table["text"].')
    return [texts] if isinstance(texts, str) else list(texts)


def checked_texts(texts: str | Iterable[str], *, split: bool = False) -> list[str]:
    checked = []
    for row, value in enumerate(as_rows(texts)):
        try:
            checked.append(as_text(value))
            check_text(checked[-1], split=split)
        except BadTextError as error:
            raise BadTextError(f"Text {row}{str(error).removeprefix('it')}") from None
    return checked


def check_prompt(text: str, prompt: Sequence[int], max_positions: int | None) -> None:
    limit = min(MAX_PROMPT_TOKENS, math.inf if max_positions is None else max_positions - 1)
    if len(prompt) > limit:
        raise BadTextError(
            f"The text that begins {text[:40]!r} makes a prompt of {len(prompt)} tokens. "
            f"The limit is {limit}. Split it into sentences."
        )
