"""A sentence a line: the `text####[labels]` forms, and ACOS's tab-separated word spans."""

import ast
import re
from typing import Any

from absa_engine.data import labels
from absa_engine.schema import TASKS, SentimentTuple, Span

_Term = tuple[str | None, Span | None]
_LINE = re.compile(r"(?P<text>.*)####\s*(?P<labels>\[.*)")
_CHARACTER_SPAN = re.compile(r"(-?\d+),\s*(-?\d+)")
_WORD_SPANS = re.compile(r"(-?\d+),(-?\d+) (\S.*) (\w+) (-?\d+),(-?\d+)")
# A quote with a letter after it and no list punctuation before it, as in 'Ray's'.
_APOSTROPHE = re.compile(r"(?<![\[(,\\])(?<![\[(,] )'(?=\w)")
_QUOTED = re.compile(r'"(?! )(?:[^"]|"")*+"')
_MAX_LABEL_CHARACTERS = 100_000


def has_marker(line: str) -> bool:
    return bool(_LINE.match(line))


def has_word_spans(line: str) -> bool:
    _, tab, last = line.strip().rpartition("\t")
    return bool(tab and len(last) < 200 and _WORD_SPANS.fullmatch(last.strip('"')))


def read_marked(line: str) -> labels.Labelled:
    text, raw_tuples = _split(line)
    found = [_read_tuple(raw, text) for raw in raw_tuples]
    if len(tasks := {task for task, _ in found}) > 1:
        raise ValueError("a label has other elements than the labels before it.")
    return labels.Labelled(text, [one for _, one in found], TASKS[min(tasks)] if tasks else None)


def read_word_spans(line: str) -> labels.Labelled:
    text, *cells = line.split("\t")
    # A spreadsheet quotes cells. Tokenised text has a space after a quote of its own.
    if _QUOTED.fullmatch(text):
        text = text[1:-1].replace('""', '"')
    tuples = []
    for cell in filter(None, (cell.strip().strip('"') for cell in cells)):
        if len(cell) > 200 or not (parts := _WORD_SPANS.fullmatch(cell)):
            raise ValueError(f"{cell[:60]!r} is not a label such as '1,2 FOOD#QUALITY 2 3,4'.")
        aspect, opinion = (_word_span(int(parts[i]), int(parts[i + 1]), text) for i in (1, 5))
        polarity = labels.polarity(parts[4])
        tuples.append(
            SentimentTuple(aspect[0], parts[3], opinion[0], polarity, aspect[1], opinion[1])
        )
    if not tuples:
        raise ValueError("expected a text and its labels, after tabs. Remove any title or header.")
    return labels.Labelled(text, tuples, TASKS["acos"])


def _split(line: str) -> tuple[str, list[Any]]:
    parts = _LINE.match(line)
    if not parts:
        raise ValueError("expected text####[labels], ACOS TSV, JSON Lines or SemEval XML.")
    if len(parts["labels"]) > _MAX_LABEL_CHARACTERS:
        raise ValueError(f"the labels have over {_MAX_LABEL_CHARACTERS} characters, the limit.")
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
    opinion: _Term
    match raw:
        case [str(category), str(first), str(second), polarity] if all(
            map(_CHARACTER_SPAN.fullmatch, (first, second))
        ):
            task, aspect, opinion = "acos", _characters(first, text), _characters(second, text)
        case [str(first), str(category), polarity, str(second)]:
            task, aspect, opinion = "acos", (labels.term(first), None), (labels.term(second), None)
        case [str(first), str(category), polarity]:
            task, aspect, opinion = "tasd", (labels.term(first), None), (None, None)
        case [list(aspect_words), list(opinion_words), polarity]:
            task, category = "aste", None
            aspect, opinion = _words(aspect_words, text), _words(opinion_words, text)
        case _:
            raise ValueError(
                f"{raw!r:.200} is neither [aspect, category, polarity, opinion], (aspect, "
                "category, polarity), word indices nor character spans."
            )
    return task, SentimentTuple(
        aspect[0], category, opinion[0], labels.polarity(polarity), aspect[1], opinion[1]
    )


def _characters(written: str, text: str) -> _Term:
    start, end = map(int, written.split(","))
    if start < 0:
        return None, None
    if start > end or start > len(text):
        raise ValueError(f"the span {written!r} is not within the text.")
    # Published files have spans that run one character past the text.
    return labels.term(text[start:end]), (start, min(end, len(text)))


def _word_span(first: int, end: int, text: str) -> _Term:
    if first > end:
        raise ValueError(f"the span {first},{end} ends before it begins.")
    return _words([first, end - 1] if 0 <= first < end else [], text)


def _words(indices: list[Any], text: str) -> _Term:
    if not indices:
        return None, None
    words = [word.span() for word in re.finditer(r"\S+", text)]
    if not all(isinstance(index, int) and 0 <= index < len(words) for index in indices):
        raise ValueError(f"the word indices {indices} are not within the text.")
    start, end = words[min(indices)][0], words[max(indices)][1]
    return text[start:end], (start, end)
