"""The `text####[labels]` forms: quadruples, triplets, word indices and character spans."""

import ast
import re
from collections.abc import Sequence
from typing import Any

from absa_engine.data import labels
from absa_engine.schema import TASKS, Example, SentimentTuple

_LINE = re.compile(r"(?P<text>.*)####\s*(?P<labels>\[.*)")
_CHARACTER_SPAN = re.compile(r"(-?\d+),\s*(-?\d+)")
# A quote with a letter after it and no list punctuation before it, as in 'Ray's'.
_APOSTROPHE = re.compile(r"(?<![\[(,\\])(?<![\[(,] )'(?=\w)")


def is_labelled(lines: Sequence[str]) -> bool:
    written = [line for line in lines if line.strip()]
    return 2 * sum(bool(_LINE.match(line)) for line in written) > len(written)


def read(lines: Sequence[str]) -> list[Example]:
    rows: list[tuple[str, list[SentimentTuple]]] = []
    task = None
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            text, raw_tuples = _split(line)
            rows.append((text, []))
            for raw in raw_tuples:
                its_task, found = _read_tuple(raw, text)
                if task not in (None, its_task):
                    raise ValueError(f"{raw!r} has other elements than the labels before it.")
                task = its_task
                rows[-1][1].append(found)
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    return [Example(text, tuples, TASKS[task or "acos"]) for text, tuples in rows]


def _split(line: str) -> tuple[str, list[Any]]:
    parts = _LINE.match(line)
    if not parts:
        raise ValueError("expected text####[labels], or a SemEval XML file.")
    for source in (parts["labels"], _APOSTROPHE.sub(r"\\'", parts["labels"])):
        try:
            raw_tuples = ast.literal_eval(source)
        except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            continue
        if isinstance(raw_tuples, list):
            return parts["text"], raw_tuples
    raise ValueError("the labels after #### are not a list of tuples.")


def _read_tuple(raw: object, text: str) -> tuple[str, SentimentTuple]:
    """The task that a label's shape implies, and the label."""
    category: str | None
    opinion: labels.Term
    match raw:
        case [str(category), str(first), str(second), polarity] if all(
            map(_CHARACTER_SPAN.fullmatch, (first, second))
        ):
            task, aspect, opinion = "acos", _characters(first, text), _characters(second, text)
        case [str(first), str(category), polarity, str(second)]:
            task, aspect, opinion = "acos", labels.term(first, text), labels.term(second, text)
        case [str(first), str(category), polarity]:
            task, aspect, opinion = "tasd", labels.term(first, text), (None, None)
        case [list(aspect_words), list(opinion_words), polarity]:
            task, category = "aste", None
            aspect, opinion = _words(aspect_words, text), _words(opinion_words, text)
        case _:
            raise ValueError(
                f"{raw!r} is neither [aspect, category, polarity, opinion], (aspect, category, "
                "polarity), word indices nor character spans."
            )
    return task, SentimentTuple(
        aspect[0], category, opinion[0], labels.polarity(polarity), aspect[1], opinion[1]
    )


def _characters(written: str, text: str) -> labels.Term:
    start, end = map(int, written.split(","))
    if start < 0:
        return None, None
    if start > end or start > len(text):
        raise ValueError(f"the span {written!r} is not within the text.")
    # Published files have spans that run one character past the text.
    return labels.term(text[start:end], text, (start, min(end, len(text))))


def _words(indices: list[Any], text: str) -> labels.Term:
    if not indices:
        return None, None
    words = [word.span() for word in re.finditer(r"\S+", text)]
    if not all(isinstance(index, int) and 0 <= index < len(words) for index in indices):
        raise ValueError(f"the word indices {indices} are not within the text.")
    start, end = words[min(indices)][0], words[max(indices)][1]
    return text[start:end], (start, end)
