"""Finds the sentence, and the order of the markers, in a prompt that someone else tokenised."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from itertools import accumulate, takewhile
from typing import NamedTuple

from absa_engine import _native
from absa_engine.grammar.grammar import Grammar
from absa_engine.grammar.prompts import CHAT_DATE, Conventions, Prompter
from absa_engine.grammar.templates import Template

# No tokenizer knows this private-use character, so it is written as <unk> again.
_UNKNOWN_CHARACTER = "\U000f0000".encode()
_OTHER_DATE = datetime(1999, 12, 11, 11, 11, 11)  # differs from CHAT_DATE in every field
_DATE_LEEWAY = 40  # how many bytes longer another date may be


class Frame(NamedTuple):
    """The bytes of a prompt around its text, without the spaces next to the text."""

    before: bytes
    after: bytes
    start: re.Pattern[bytes]  # `before`, with any date that a chat template prints


class Frames:
    def __init__(self, grammar: Grammar, conventions: Conventions) -> None:
        self.grammar, self._vocabulary = grammar, grammar.vocabulary
        # mBART's language token says nothing about the template.
        self._languages = set(grammar.prompter.languages.values())
        self._conventions = replace(conventions, needs_language=False)

    @property
    def usual(self) -> Frame:
        return self._frames[0]

    def order(self, prompt: Sequence[int]) -> tuple[str, ...]:
        """The order that a prompt's markers ask for, or else the template's own."""
        shown = tuple(self._markers_in(self._written(prompt)))
        return self._orders.get(shown, self.grammar.template.order)

    def reordered(self, prompt: Sequence[int], order: tuple[str, ...]) -> list[int]:
        """The prompt with its markers in another order. All its other tokens stay."""
        tokens, markers = list(prompt), self.grammar.template.markers
        offsets = self._markers_in(self._written(tokens))
        if tuple(offsets) not in self._orders:
            return tokens
        moves = dict(zip(self.order(prompt), order, strict=True))
        for element, offset in reversed(offsets.items()):
            if (new := moves[element]) != element:
                tokens = self._replaced(tokens, offset, markers[element], markers[new])
        return tokens

    def text(self, prompt: Sequence[int]) -> str | None:
        """The sentence as the tokenizer left it, or None if the prompt is not the template's."""
        written = self._written(prompt).lstrip()
        for _, after, start in self._frames:
            if (before := start.match(written)) and written[before.end() :].endswith(after):
                return self._as_text(written[before.end() : len(written) - len(after)]).strip()
        return None

    def prompt_length(self, tokens: Sequence[int]) -> int | None:
        """The number of prompt tokens in prompt + answer. None if the prompt's end is unmarked."""
        pieces = self._pieces(tokens)
        written, ends = b"".join(pieces), list(accumulate(map(len, pieces)))
        endings = tuple(frame.after for frame in self._frames if frame.after)
        for index in reversed(range(len(tokens))):
            if pieces[index] and written.endswith(endings, 0, ends[index]):
                return index + 1
        return None

    @cached_property
    def _templates(self) -> list[Template]:
        """One for each order that the prompt can show, the template's own first."""
        base, by_prompt = self.grammar.template, dict[str, Template]()
        for template in map(base.reordered, base.usual_orders()):
            by_prompt.setdefault(template.prompt, template)
        return list(by_prompt.values())

    @cached_property
    def _orders(self) -> dict[tuple[str, ...], tuple[str, ...]]:
        """Maps the order of a prompt's markers to the order of its answer's elements."""
        shown = (
            (tuple(self._markers_in((t.system + t.prompt).encode())), t) for t in self._templates
        )
        return {markers: template.order for markers, template in shown if markers}

    @cached_property
    def _frames(self) -> list[Frame]:
        frames = []
        for template in self._templates:
            before, after = self._around_text(template, CHAT_DATE)
            other_day, _ = self._around_text(template, _OTHER_DATE)
            frames.append(Frame(before, after, _either(before, other_day)))
        return frames

    def _around_text(self, template: Template, today: datetime) -> tuple[bytes, bytes]:
        config = replace(self.grammar.config, template=template)
        prompts = Prompter(config, self._vocabulary, today).prompts(["0", "1"], self._conventions)
        first, second = map(self._written, prompts)
        text = _common_length(first, second)
        return first[:text].strip(), first[text + 1 :].lstrip()

    def _markers_in(self, written: bytes) -> dict[str, int]:
        """Marker offsets by element, sorted. Searched towards the review, which may hold one."""
        markers = self.grammar.template.markers
        offsets = {element: self._find(marker, written) for element, marker in markers.items()}
        ordered = sorted(offsets, key=offsets.__getitem__)
        return {name: offsets[name] for name in ordered if offsets[name] >= 0}

    def _find(self, marker: str, written: bytes) -> int:
        if self._markers_follow_text:
            return written.rfind(marker.encode())
        offset = -1
        # A system prompt that explains the markers says nothing about their order.
        for _ in range(self.grammar.template.system.count(marker) + 1):
            offset = written.find(marker.encode(), offset + 1)
        return offset

    @property
    def _markers_follow_text(self) -> bool:
        template = self.grammar.template
        after_text = template.prompt.partition("{text}")[2]
        return any(marker in after_text for marker in template.markers.values())

    def _replaced(self, tokens: list[int], offset: int, old: str, new: str) -> list[int]:
        """Only the tokens that hold a part of `old` are tokenised again."""
        pieces, end = self._pieces(tokens), offset + len(old.encode())
        starts = list(accumulate(map(len, pieces), initial=0))
        first, last = bisect_right(starts, offset) - 1, bisect_left(starts, end)
        written = b"".join(pieces)
        text = written[starts[first] : offset] + new.encode() + written[end : starts[last]]
        context = "0" if starts[first] else ""
        [middle] = self._vocabulary.encode_after(context, [self._as_text(text)])
        return [*tokens[:first], *middle, *tokens[last:]]

    def _written(self, tokens: Sequence[int]) -> bytes:
        return b"".join(self._pieces(tokens))

    def _pieces(self, tokens: Sequence[int]) -> list[bytes]:
        pieces = zip(tokens, self._vocabulary.pieces(tokens), strict=True)
        return [b"" if token in self._languages else piece for token, piece in pieces]

    @staticmethod
    def _as_text(written: bytes) -> str:
        return written.replace(_native.UNKNOWN, _UNKNOWN_CHARACTER).decode(errors="replace")


def _either(a: bytes, b: bytes) -> re.Pattern[bytes]:
    """A pattern for the common prefix and suffix, with a short wildcard (the date) between."""
    if a == b:
        return re.compile(re.escape(a))
    start = a[: _common_length(a, b)]
    end = a[len(a) - _common_length(a[::-1], b[::-1]) :]
    longest = len(a) - len(start) - len(end) + _DATE_LEEWAY
    return re.compile(b"%s.{0,%d}?%s" % (re.escape(start), longest, re.escape(end)), re.S)


def _common_length(a: bytes, b: bytes) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False))))
