"""The lenient parser, for answers that no automaton has kept in shape."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import regex

from absa_engine.grammar.templates import Template
from absa_engine.schema import TERMS


class Value(NamedTuple):
    """Where an answer writes one element, in bytes."""

    tuple_index: int
    element: str
    start: int
    end: int


class Parser:
    """Finds a template's literals whatever their case and spacing, and the values between them."""

    def __init__(self, template: Template, words: Mapping[str, Iterable[bytes]]) -> None:
        self._order = template.order
        self._opening = _literal(template.opening.strip())
        *self._followers, self._between = map(_literal, template.followers)
        closers = template.literals[-1].strip() or template.separator.strip()
        self._closers = _literal(closers) if closers else regex.compile(b"(?!)")
        self._closing = regex.compile(b"(?r)" + _literal(template.closing).pattern + b"$", regex.I)
        self._labels = {
            element: regex.compile(b"|".join(map(regex.escape, words[element])), regex.I)
            for element in template.order
            if element not in TERMS
        }

    def parse(self, answer: bytes, finished: bool) -> tuple[list[Value], int]:
        """The values, and the number of pieces that were passed over between tuples.

        A piece that is not a whole tuple gives its first values only. An unfinished answer may
        stop anywhere, so its last value may be partial.
        """
        opening = self._opening.search(answer)
        if not opening:
            return [], int(finished and bool(answer.strip()))
        passed_over = int(opening.start() > 0)
        breaks = list(self._between.finditer(answer, opening.end()))
        starts = [opening.end(), *(found.end() for found in breaks)]
        closing = self._closing.search(answer, starts[-1]) if finished else None
        ends = [*(found.start() for found in breaks), closing.start() if closing else len(answer)]
        values = []
        for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
            growing = not finished and index == len(breaks)
            found = self._parse_tuple(answer, start, end, growing)
            values += [Value(index, self._order[i], *span) for i, span in enumerate(found)]
            passed_over += len(found) == len(self._order) and found[-1][1] < end and not growing
        return values, passed_over

    def _parse_tuple(
        self, answer: bytes, start: int, end: int, growing: bool
    ) -> list[tuple[int, int]]:
        spans: list[tuple[int, int]] = []
        for follower, next_element in zip(self._followers, self._order[1:], strict=True):
            places = list(follower.finditer(answer, start, end))
            # A term may contain the literal, so prefer the place that a known label follows.
            if labels := self._labels.get(next_element):
                labelled = [
                    p for p in places if labels.match(answer, p.end(), end, partial=growing)
                ]
                places = labelled if labelled or growing else places
            if not places:
                return [*spans, (start, _begun(follower, answer, start) if growing else end)]
            spans.append((start, places[0].start()))
            start = places[0].end()
        if self._order[-1] in self._labels and (stop := self._closers.search(answer, start, end)):
            end = stop.start()
        elif growing:
            end = _begun(self._between, answer, start)
        return [*spans, (start, end)]


def _literal(text: str) -> regex.Pattern[bytes]:
    if text.isspace():
        return regex.compile(rb"\s+")
    words = (
        rb"\b" * word[:1].isalnum() + regex.escape(word) + rb"\b" * word[-1:].isalnum()
        for word in text.encode().split()
    )
    return regex.compile(rb"\s*".join([b"", *words, b""]), regex.I)


def _begun(literal: regex.Pattern[bytes], answer: bytes, start: int) -> int:
    """Where the answer's end has begun to write a literal, or else its length."""
    for place in literal.finditer(answer, start, partial=True):
        if place.partial and place[0].strip():
            return place.start()
    return len(answer)
