"""The lenient parser, for answers decoded without the exact grammar."""

from collections.abc import Iterable, Mapping
from functools import partial

import regex

from absa_engine.grammar.templates import Template
from absa_engine.schema import TERMS

_QUOTE = "(?:\"|'|“|”)".encode()
_NUMBER = regex.compile(rb"[-+]?\.?[0-9]")
_FULL_STOP = rb"(?:(?<![0-9])\.|\.(?![0-9]))"  # and not a decimal point
_WORDS = regex.compile(rb"[\w\x80-\xff]")


# One value in an answer: its tuple's index, its element, and its range of bytes.
Value = tuple[int, str, int, int]


class Parser:
    """Finds a template's literals whatever their case and spacing, and the values between them."""

    def __init__(self, template: Template, words: Mapping[str, Iterable[bytes]]) -> None:
        self._slots, self._elements = template.slots, len(template.order)
        literal = partial(_literal, beside_numbers=bool(template.numbers))
        # Chat models often leave the prefix out.
        self._openings = literal(template.opening.strip()), literal(template.literals[0].strip())
        self._empty = literal(template.empty_answer.strip())
        *self._followers, self._between = map(literal, template.followers)
        closers = template.literals[-1].strip() or template.between_tuples.strip()
        self._closers = literal(closers) if closers else regex.compile(b"(?!)")
        self._closings = [
            regex.compile(b"(?r)" + literal(text.strip()).pattern, regex.I)
            for text in (template.closing, template.literals[-1])
        ]
        self._labels = {
            element: regex.compile(b"|".join(map(regex.escape, words[element])), regex.I)
            for element in template.order
            if element not in (*TERMS, *template.numbers)
        } | dict.fromkeys(template.numbers, _NUMBER)

    def parse(self, answer: bytes, finished: bool) -> tuple[list[Value], int]:
        """Return the values, and how many stray pieces of text were skipped.

        A piece that is not a whole tuple gives its first values only. An unfinished answer may
        stop anywhere, so its last value may be partial.
        """
        opening = _first_found(self._openings, answer, 0)
        if not opening:
            says_nothing = self._empty.fullmatch(answer) or not _WORDS.search(answer)
            return [], int(finished and not says_nothing)
        breaks = list(self._between.finditer(answer, opening.end()))
        starts = [opening.end(), *(match.end() for match in breaks)]
        closing = _first_found(self._closings, answer, starts[-1]) if finished else None
        ends = [*(match.start() for match in breaks), closing.start() if closing else len(answer)]
        around = answer[: opening.start()], answer[closing.end() :] if closing else b""
        passed_over = sum(bool(_WORDS.search(piece)) for piece in around)
        values = []
        for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
            growing = not finished and index == len(breaks)
            ranges = self._parse_tuple(answer, start, end, growing)
            if len(ranges) < len(self._slots) and not growing:
                del ranges[self._elements - 1 :]  # incomplete, even if only a repeat is missing
            values += [(index, self._slots[i], start, end) for i, (start, end) in enumerate(ranges)]
            passed_over += len(ranges) == len(self._slots) and ranges[-1][1] < end and not growing
        return values, passed_over

    def _parse_tuple(
        self, answer: bytes, start: int, end: int, growing: bool
    ) -> list[tuple[int, int]]:
        ranges: list[tuple[int, int]] = []
        for follower, next_element in zip(self._followers, self._slots[1:], strict=True):
            matches = list(follower.finditer(answer, start, end))
            # A term may contain the literal, so prefer the occurrence that a known label follows.
            if labels := self._labels.get(next_element):
                label_at = partial(labels.match, answer, endpos=end, partial=growing)
                labelled = [match for match in matches if label_at(match.end())]
                matches = labelled if labelled or growing else matches
            if not matches:
                end = _partial_literal_start(follower, answer, start) if growing else end
                return [*ranges, (start, end)]
            ranges.append((start, matches[0].start()))
            start = matches[0].end()
        if self._slots[-1] in self._labels and (stop := self._closers.search(answer, start, end)):
            end = stop.start()
        elif growing:
            end = _partial_literal_start(self._between, answer, start)
        return [*ranges, (start, end)]


def _literal(text: str, beside_numbers: bool) -> regex.Pattern[bytes]:
    if text.isspace():
        return regex.compile(rb"\s+")
    signs = {b'"': _QUOTE} | ({b".": _FULL_STOP} if beside_numbers else {})
    parts = (
        rb"\b" + part + rb"\b" if part.isalnum() else signs.get(part, regex.escape(part))
        for part in regex.findall(rb"[A-Za-z0-9]+|[\x80-\xff]+|\S", text.encode())
    )
    return regex.compile(rb"\s*".join([b"", *parts, b""]), regex.I)


def _first_found(
    literals: Iterable[regex.Pattern[bytes]], answer: bytes, start: int
) -> regex.Match[bytes] | None:
    return next(filter(None, (literal.search(answer, start) for literal in literals)), None)


def _partial_literal_start(literal: regex.Pattern[bytes], answer: bytes, start: int) -> int:
    """The offset of a half-written literal at the end of the answer, or else its length."""
    for match in literal.finditer(answer, start, partial=True):
        if match.partial and match[0].strip():
            return match.start()
    return len(answer)
