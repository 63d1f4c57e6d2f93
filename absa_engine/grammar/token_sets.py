"""The `tokens` constraint: Table 2 of Šmíd et al. (2025), for any template.

Literals are forced. A term is any tokens of the text or of the implicit word, and a label is any
tokens of its label set, in any order. After one such token, the next literal may begin.

Fields and a template's own polarity labels, which the paper lacks, are written whole instead. A
token may join a digit to a literal, as in `5)`, and `.` may be a part of either.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product

from absa_engine._native import FINISHED, START, TableAutomaton
from absa_engine.grammar.config import Config
from absa_engine.grammar.templates import Template
from absa_engine.grammar.vocabulary import Vocabulary
from absa_engine.schema import POLARITIES, TERMS

_SAMPLE_WORD = "food"


class _Table:
    def __init__(self, edges: Iterable[dict[int, int]] = ({}, {})) -> None:
        """By default, with only START and FINISHED."""
        self.edges = list(map(dict.copy, edges))

    def add_state(self) -> int:
        self.edges.append({})
        return len(self.edges) - 1

    def add_path(self, state: int, tokens: Sequence[int], target: int) -> None:
        for token in tokens[:-1]:
            if token not in self.edges[state]:
                self.edges[state][token] = self.add_state()
            state = self.edges[state][token]
        self.edges[state][tokens[-1]] = target


class TokenSets:
    def __init__(self, config: Config, vocabulary: Vocabulary) -> None:
        template, self._vocabulary = config.template, vocabulary
        self._is_term = [element in TERMS for element in template.slots]
        has_own_polarities = not set(template.polarity_words) <= set(POLARITIES)
        self._is_whole = [
            name in template.fields or (name == "polarity" and has_own_polarities)
            for name in template.slots
        ]
        # A space before a value is part of the value's first token.
        starts = [template.opening.rstrip(" "), template.empty_answer]
        self._opening, empty = vocabulary.encode(starts)
        self._empty = empty if config.allow_empty else None
        whole_next = [*self._is_whole[1:], self._is_whole[0]]
        literals = [
            *map(_before_value, template.followers, whole_next),
            template.closing.rstrip(" "),
        ]
        *self._followers, self._closing = vocabulary.encode_after(_SAMPLE_WORD, literals)
        if not all(self._followers):
            raise ValueError("The tokens constraint needs more than a space between elements.")
        # What a value follows decides its first token. The first value follows either of two.
        self._contexts = [[_SAMPLE_WORD + text] for text in template.followers]
        self._contexts.insert(0, [*self._contexts.pop(), template.opening])
        words = [
            [template.word(name, value) for value in template.fixed_values(name, config.categories)]
            for name in template.slots
        ]
        self._fixed = list(map(self._tokens_of, words, self._contexts))
        self._shared = _Table()  # the part that is the same for every text
        starts_in_value = not self._opening and not self._is_whole[0]
        self._entries = [
            START if starts_in_value and not i else self._shared.add_state()
            for i in range(len(words))
        ]
        for index in range(len(words)):
            if self._is_whole[index]:
                self._add_whole_values(template, index, words[index], literals)

    def _add_whole_values(
        self, template: Template, index: int, words: Sequence[str], literals: Sequence[str]
    ) -> None:
        """A path for each word with the literal after it. `literals` ends with the closing."""
        vocabulary, (*followers, closing) = self._vocabulary, literals
        # Of two words that begin alike, the shorter comes later and so wins a clash.
        words = sorted(words, key=len, reverse=True)
        before = followers[index - 1]
        after_literal = partial(vocabulary.encode_after, _SAMPLE_WORD + before)
        leads = [
            (self._entries[index], template.followers[index - 1][len(before) :], after_literal)
        ]
        if index == 0:
            leads.append((START, template.opening, partial(vocabulary.encode)))
        next_entry = self._entries[(index + 1) % len(followers)]
        for state, lead, encode in leads:
            for tokens in encode([lead + word + followers[index] for word in words]):
                self._shared.add_path(state, tokens, next_entry)
            if index + 1 == len(followers):
                endings = encode([lead + word + closing for word in words])
                for tokens, end in product(endings, vocabulary.end_tokens):
                    self._shared.add_path(state, [*tokens, end], FINISHED)

    def automaton(self, text: str) -> TableAutomaton:
        table, entries = _Table(self._shared.edges), self._entries
        if self._opening and not self._is_whole[0]:
            table.add_path(START, self._opening, entries[0])
        for index, entry in enumerate(entries):
            if self._is_whole[index]:
                continue
            inside = table.add_state()
            table.add_path(inside, self._followers[index], entries[(index + 1) % len(entries)])
            if index + 1 == len(entries):
                self._add_ending(table, inside, self._closing)
            # As in the paper, a token that could begin the next literal always does.
            for token in self._fixed[index] | self._copied(text, index):
                table.edges[entry].setdefault(token, inside)
                table.edges[inside].setdefault(token, inside)
        if self._empty is not None:
            self._add_ending(table, START, self._empty)
        return TableAutomaton(table.edges)

    def _add_ending(self, table: _Table, state: int, tokens: Sequence[int]) -> None:
        for end in self._vocabulary.end_tokens:
            table.add_path(state, [*tokens, end], FINISHED)

    def _copied(self, text: str, index: int) -> set[int]:
        if not self._is_term[index]:
            return set()
        words = sorted(set(text.split()))
        return self._tokens_of(words, [_SAMPLE_WORD + " ", *self._contexts[index]])

    def _tokens_of(self, words: Sequence[str], contexts: Iterable[str]) -> set[int]:
        tokens: set[int] = set()
        for context in contexts:
            bare = context.rstrip(" ")
            spaced = [context[len(bare) :] + word for word in words]
            tokens.update(*self._vocabulary.encode_after(bare, spaced))
        return tokens - self._vocabulary.end_tokens


def _before_value(literal: str, is_whole: bool) -> str:
    """Without what may share a token with the next value: a space, and a whole value's bracket."""
    up_to_space = literal.rpartition(" ")[0].rstrip(" ") if is_whole else ""
    return up_to_space or literal.rstrip(" ")
