"""Reads one text's answer, whole or in progress, as fields and as tuples."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby
from operator import attrgetter
from typing import Any, NamedTuple

from absa_engine.grammar.constraints import Constraint
from absa_engine.grammar.grammar import Grammar
from absa_engine.grammar.parser import Value
from absa_engine.grammar.words import as_text
from absa_engine.schema import (
    TERMS,
    Number,
    Prediction,
    SentimentTuple,
    Span,
    opinion_key,
    term_key,
)
from absa_engine.terms import nearest_spans


class _Answer(NamedTuple):
    text: bytes
    token_ends: list[int]  # as offsets into the text
    finished: bool
    grammar: Grammar


class Field(NamedTuple):
    """One element of one tuple. Its properties give the positions of its tokens in the answer."""

    tuple_index: int
    element: str
    spelling: bytes
    first_byte: int
    end_byte: int
    previous_end_byte: int  # of the value before it
    answer: _Answer

    @property
    def start(self) -> int:
        """The first token that a different value could change."""
        # A token can join a value to what precedes it, back to the nearest space.
        spaced = self.element in self.answer.grammar.template.after_a_space
        earliest = max(self.first_byte - 1, 0) if spaced else self.previous_end_byte
        space = self.answer.text.rfind(b" ", earliest, self.first_byte)
        return bisect_right(self.answer.token_ends, self.first_byte if space < 0 else space)

    @property
    def value_end(self) -> int:
        """Past the last token that holds a part of the value."""
        return bisect_left(self.answer.token_ends, self.end_byte) + 1

    @property
    def end(self) -> int:
        """Past the token that ends the value, which belongs to it."""
        ends = self.answer.token_ends
        ending = min(bisect_right(ends, self.end_byte) + 1, len(ends))
        return self.value_end if self._is_whole_label else ending

    @property
    def choices_end(self) -> int:
        """As `end`, but without a token that also chooses whether another tuple follows."""
        return self.value_end if self.ends_tuple else self.end

    @property
    def closed(self) -> bool:
        """Whether the value cannot grow."""
        answer = self.answer
        return answer.finished or self.end_byte < len(answer.text) or self._is_whole_label

    @property
    def ends_tuple(self) -> bool:
        return self.element == self.answer.grammar.template.order[-1] and self.closed

    @property
    def is_number(self) -> bool:
        return self.element in self.answer.grammar.template.numbers

    @property
    def _is_whole_label(self) -> bool:
        words = self.answer.grammar.words[self.element]
        return self.element not in TERMS and self.spelling in words.complete

    @property
    def key(self) -> str:
        """What two values must share to count as the same."""
        return term_key(as_text(self.spelling))


def by_tuple(fields: Sequence[Field]) -> list[list[Field]]:
    return [list(group) for _, group in groupby(fields, key=attrgetter("tuple_index"))]


def without_numbers(log_probs: Sequence[float], fields: Sequence[Field]) -> list[float]:
    """With 0 for the numbers' tokens. Doubt between 7.25 and 7.50 is no doubt about the tuple."""
    kept = list(log_probs)
    for field in fields:
        if field.is_number:
            for position in range(field.start, min(field.choices_end, len(kept))):
                kept[position] = 0.0
    return kept


class Reader:
    """Under `spans` it reads the automaton's path. Otherwise it uses the lenient parser.

    Where a template repeats a label, the first one counts, and the repeat is no field.
    """

    def __init__(self, constraint: Constraint) -> None:
        self.constraint, self.grammar = constraint, constraint.grammar
        self._spans, self._terms = constraint.spans, constraint.terms

    def fields(self, tokens: Sequence[int]) -> list[Field]:
        return self._read(tokens)[0]

    def may_have_begun(self, tokens: Sequence[int], tuple_index: int, element: str) -> bool:
        """Quicker than looking for it in `fields`."""
        first = _first_boundary(self._grammar_of(tokens).template.slots, tuple_index, element)
        return not self._spans or len(self._readings(tokens)[0]) > first

    def may_come_to(self, tokens: Sequence[int], fields: Sequence[Field]) -> list[bool]:
        """Under `spans`, whether an answer in progress can still get each field's value."""
        answer, readings = self._answer(tokens), self._readings(tokens)
        slots = self._grammar_of(tokens).template.slots
        firsts = [_first_boundary(slots, field.tuple_index, field.element) for field in fields]
        return [
            any(_may_become(answer, reading[first : first + 2], field.key) for reading in readings)
            for field, first in zip(fields, firsts, strict=True)
        ]

    def prediction(self, tokens: Sequence[int], log_probs: Sequence[float]) -> Prediction:
        """The answer's distinct whole tuples. It is truncated if it has no end token."""
        fields, unreadable = self._read(tokens)
        groups, truncated = by_tuple(fields), not self._is_finished(tokens)
        if fields and truncated and not fields[-1].ends_tuple:
            groups.pop()
        template = self.grammar.template
        if template.numbers:
            log_probs = without_numbers(log_probs, fields)
        distinct: dict[object, SentimentTuple] = {}
        start, reasoning = self.reasoning_length(tokens), ""
        if start:
            lead = b"".join(self.grammar.vocabulary.pieces(tokens[:start]))
            reasoning = as_text(lead.partition(self.grammar.reasoning_end)[0]).strip()
        for group in groups:
            end = group[-1].value_end
            if opinion := self.tuple_of(group, math.exp(sum(log_probs[start:end]))):
                distinct.setdefault(opinion_key(opinion), opinion)
            else:
                unreadable += 1
            start = end
        return Prediction(
            self._terms.text,
            list(distinct.values()),
            template.elements,
            truncated=truncated,
            unreadable=unreadable,
            token_ids=tuple(tokens),
            reasoning=reasoning,
            fields=template.fields,
        )

    def order(self, tokens: Sequence[int]) -> tuple[str, ...]:
        """The order in which an answer writes its elements."""
        return self._grammar_of(tokens).template.order

    def is_reasoning(self, tokens: Sequence[int]) -> bool:
        end = self.grammar.reasoning_end
        return bool(end) and end not in b"".join(self.grammar.vocabulary.pieces(tokens))

    def reasoning_length(self, tokens: Sequence[int]) -> int:
        """In tokens, with the text that ends it."""
        if not (end := self.grammar.reasoning_end):
            return 0
        pieces = self.grammar.vocabulary.pieces(tokens)
        if (offset := b"".join(pieces).find(end)) < 0:
            return len(tokens)
        return bisect_left(list(accumulate(map(len, pieces))), offset + len(end)) + 1

    def _is_finished(self, tokens: Sequence[int]) -> bool:
        return bool(tokens) and tokens[-1] in self.grammar.vocabulary.end_tokens

    def _read(self, tokens: Sequence[int]) -> tuple[list[Field], int]:
        pieces = self.grammar.vocabulary.pieces(tokens)
        answer, token_ends = b"".join(pieces), list(accumulate(map(len, pieces)))
        finished = self._is_finished(tokens)
        skipped = self.reasoning_length(tokens)
        previous_end = offset = token_ends[skipped - 1] if skipped else 0
        if skipped and skipped == len(tokens):
            return [], int(finished)
        if finished and not answer[offset:].strip():
            return [], 0
        grammar = self._grammar_of(tokens)
        if self._spans:
            values = _path_values(
                grammar.template.slots, self._readings(tokens)[0], len(answer) - offset
            )
            unreadable = 0
        else:
            values, unreadable = grammar.parser.parse(answer[offset:], finished)
        whole, fields = _Answer(answer, token_ends, finished, grammar), dict[object, Field]()
        for index, element, start, end in values:
            start, end = start + offset, end + offset
            if (index, element) not in fields:
                spelling = answer[start:end].strip()
                fields[index, element] = Field(
                    index, element, spelling, start, end, previous_end, whole
                )
            previous_end = end
        return list(fields.values()), unreadable

    def _grammar_of(self, tokens: Sequence[int]) -> Grammar:
        """For the order that the model has picked, if the template leaves that to it."""
        if not self.grammar.template.leaves_order_open:
            return self.grammar
        answer = self._answer(tokens)
        if self._spans:  # a term may hold a marker too, so only the literals count
            edges = [0, *self._readings(tokens)[0]]
            answer = b"".join(answer[a:b] for a, b in zip(edges[::2], edges[1::2], strict=False))
        return self.grammar.as_ordered_in(answer)

    def _answer(self, tokens: Sequence[int]) -> bytes:
        return b"".join(self.grammar.vocabulary.pieces(tokens[self.reasoning_length(tokens) :]))

    def _readings(self, tokens: Sequence[int]) -> list[list[int]]:
        assert self._spans
        return self._spans.boundaries(tokens[self.reasoning_length(tokens) :])

    def tuple_of(self, fields: Sequence[Field], confidence: float = 1.0) -> SentimentTuple | None:
        """None if a value is missing or unreadable."""
        template = self.grammar.template
        if len(fields) < len(template.order):
            return None
        values: dict[str, Any] = {}
        occurrences: dict[str, list[Span]] = {"aspect": [], "opinion": []}
        for field in fields:
            element, spelling = field.element, field.spelling
            words = self.grammar.words[element]
            if spelling in words.value_by_spelling:
                values[element] = words.value_by_spelling[spelling]
                continue
            if element in TERMS:
                occurrences[element] = self._terms.occurrences(spelling, as_text(spelling))
                if occurrences[element]:
                    continue
            if spelling in words:
                values[element] = words[spelling]
            elif isinstance(kind := template.fields.get(element), Number):
                if (number := kind.read(as_text(spelling))) is None:
                    return None
                values[element] = kind.rounded(number)  # 7.5 and 7.501 are both 7.50
            elif kind or not spelling or element == "polarity":
                return None
            else:
                values[element] = as_text(spelling)
        aspect_span, opinion_span = nearest_spans(occurrences["aspect"], occurrences["opinion"])
        text = self._terms.text
        return SentimentTuple(
            text[slice(*aspect_span)] if aspect_span else values.get("aspect"),
            values.get("category"),
            text[slice(*opinion_span)] if opinion_span else values.get("opinion"),
            values.get("polarity"),
            aspect_span,
            opinion_span,
            confidence,
            extra={name: values[name] for name in template.fields} if template.fields else {},
        )


def read_answer(
    grammar: Grammar, text: str, tokens: Sequence[int], constraint: str = "none"
) -> Prediction:
    """For tokens that come without log-probs."""
    return Reader(Constraint(grammar, text, constraint)).prediction(tokens, [])


def _first_boundary(slots: Sequence[str], tuple_index: int, element: str) -> int:
    return 2 * (tuple_index * len(slots) + slots.index(element))


def _path_values(slots: Sequence[str], boundaries: list[int], length: int) -> list[Value]:
    spans, count = zip(boundaries[::2], [*boundaries[1::2], length], strict=False), len(slots)
    return [(i // count, slots[i % count], *span) for i, span in enumerate(spans)]


def _may_become(answer: bytes, boundaries: Sequence[int], key: str) -> bool:
    """A value has two boundaries once it has ended, and none before it has begun."""
    start, end, *_ = *boundaries, len(answer), len(answer)
    so_far = term_key(as_text(answer[start:end]))
    if len(boundaries) == 2:
        return so_far == key
    return key.startswith(so_far.rstrip("\N{REPLACEMENT CHARACTER}"))  # half of a character
