"""Shared by all labelled formats: raw labels, and the words for polarities and for null."""

import ast
import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from absa_engine.schema import term_key

Label = Sequence[Any] | dict[str, Any]  # its fields, by position or by name

OWN_POLARITIES = "For labels of your own, list them all in polarities= or --polarities."
_MAX_LABEL_CHARACTERS = 100_000
# A string with bare apostrophes, as 'the kids' menu' is, ends where the list's punctuation follows.
_STRING = re.compile(
    r""""(?:[^"\\]|\\.){,500}"|'(.{,500}?)'(?=\s*(?:[\])}]|[,:]\s*(?:[-'"\[({\d]|None)))"""
)
_APOSTROPHE = re.compile(r"(?<!\\)'")
_NULL_WORDS = ("none", "nan", "n/a", "-", "implicit", "noaspectterm", "noaspectcategory")
_POLARITIES = {
    "positive": re.compile(r"pos(itie?[fv]\w{0,2})?|正[面向]"),
    "negative": re.compile(r"neg(atie?[fv]\w{0,2})?|负[面向]"),
    "neutral": re.compile(r"neu(tr\w{1,3})?|中性"),
    "conflict": re.compile("conflict|mixed"),
}
_FROM_ZERO = {"0": "negative", "1": "neutral", "2": "positive"}
_SIGNED = {"-1": "negative", "0": "neutral", "1": "positive"}


class Sentence(NamedTuple):
    location: str  # for messages, as in "line 3"
    text: str
    labels: Callable[[], list[Label]]  # lazy, so that `predict` can read texts with bad labels


def merged(sentences: Iterable[Sentence]) -> list[Sentence]:
    """For the forms that repeat a text with each of its labels."""
    groups: dict[str, list[Sentence]] = {}
    for sentence in sentences:
        groups.setdefault(term_key(sentence.text), []).append(sentence)

    def joined(group: list[Sentence]) -> Sentence:
        return group[0]._replace(labels=lambda: [raw for part in group for raw in part.labels()])

    return list(map(joined, groups.values()))


def parse_list(source: str) -> list[Any]:
    """A list as Python or JSON writes it. Nothing in it is run."""
    if len(source) > _MAX_LABEL_CHARACTERS:
        raise ValueError(f"the labels have over {_MAX_LABEL_CHARACTERS} characters, the limit.")
    for parse in (json.loads, ast.literal_eval, _with_bare_apostrophes):
        with suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            if isinstance(parsed := parse(source.strip()), list):
                return parsed
    raise ValueError("the labels are not a list of tuples.")


def _with_bare_apostrophes(source: str) -> Any:
    def escaped(string: re.Match[str]) -> str:
        return "'" + _APOSTROPHE.sub(r"\\'", string[1]) + "'" if string[1] else string[0]

    return ast.literal_eval(_STRING.sub(escaped, source))


def is_null(value: object, text: str = "") -> bool:
    """Whether a field is null. Words such as "none" count only if the text lacks them."""
    if not isinstance(value, str):
        return value is None or value != value
    word = value.strip().lower()
    return word in ("", "null") or (word in _NULL_WORDS and word not in text.lower())


def is_in(text: str, term: str) -> bool:
    return term_key(term) in term_key(text)


def polarity_word(value: object) -> str | None:
    word = str(value).strip().lower()
    return next((name for name, pattern in _POLARITIES.items() if pattern.fullmatch(word)), None)


def is_polarity_code(value: object) -> bool:
    return _code(value) in _FROM_ZERO | _SIGNED


def own_codes(polarities: Collection[str]) -> dict[str, str]:
    """A caller's polarity labels by their spelling in a file. Empty if all are the usual ones."""
    if _POLARITIES.keys() >= set(polarities):
        return {}
    return {_code(label): label for label in polarities}


def is_polarity(value: object, own: dict[str, str]) -> bool:
    return _code(value) in own or bool(polarity_word(value))


def polarity_codes(values: Iterable[object], *, from_zero: bool) -> dict[str, str]:
    """What a file's numbers mean. `from_zero` says that its form defines them as 0, 1 and 2."""
    used = {_code(value) for value in values if is_polarity_code(value)}
    if "-1" in used and "2" not in used:
        return _SIGNED
    if not used or ("-1" not in used and ("2" in used or from_zero)):
        return _FROM_ZERO
    raise ValueError(
        f"it is unclear what the polarities {', '.join(sorted(used))} mean. "
        f"Write positive, negative and neutral. {OWN_POLARITIES}"
    )


def polarity(value: object, codes: dict[str, str]) -> str | None:
    if is_null(value):
        return None
    if name := codes.get(_code(value)) or polarity_word(value):
        return name
    raise ValueError(
        f"{value!r:.60} is not a polarity (positive, negative or neutral). {OWN_POLARITIES}"
    )


def _code(value: object) -> str:
    return str(value).strip().lower().removeprefix("+").removesuffix(".0")
