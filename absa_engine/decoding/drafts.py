"""Guesses at the tokens ahead, which the same forward checks. No guess changes an answer."""

import math
from collections.abc import Sequence
from itertools import pairwise

from absa_engine._native import NONE
from absa_engine.grammar.automata import Automaton
from absa_engine.grammar.vocabulary import Vocabulary

# How often each kind of guess is right, roughly.
_WORD_GOES_ON = 0.97
_TERM_ENDS = 0.7
_SAME_AS_BEFORE = 0.8  # times the token's probability then
_ANY_TOKEN = 0.4  # never that often, but it reaches the later elements and learns their choices
# A step's fixed cost, in units of the tokens that one more guess adds.
_STEP_COST = 16


def least_chance(lanes: int) -> float:
    """A draft pays while its chance of saving a share of a step outweighs its tokens."""
    return lanes / (lanes + _STEP_COST)


class Drafter:
    """One request's guesses. Its lanes share what the model has chosen in each state."""

    def __init__(self, automaton: Automaton, copied: Sequence[int], vocabulary: Vocabulary) -> None:
        """`copied` holds the text's words, in the tokens that an answer would write them with."""
        self._automaton = automaton
        self._within_word: dict[int, list[int]] = {}
        pieces = vocabulary.pieces(copied[1:])
        for (before, token), piece in zip(pairwise(copied), pieces, strict=True):
            if piece[:1].isalnum():
                self._within_word.setdefault(before, []).append(token)
        self._chosen: dict[tuple[int, int], tuple[int, float]] = {}

    def learn(self, state: int, previous: int, token: int, log_prob: float) -> None:
        """Also from a wrong draft: a label seldom depends on the term that was guessed."""
        self._chosen[state, previous] = token, _SAME_AS_BEFORE * math.exp(log_prob)

    def guess(self, state: int, previous: int) -> tuple[int, float]:
        """An allowed token, and the chance that the model writes it."""
        automaton = self._automaton
        if (token := automaton.forced(state)) != NONE:
            return token, 1.0
        fixed, is_literal, certain = automaton.guess(state)
        if certain:
            return fixed, 1.0
        if (allowed := automaton.allowed(state)) is None:
            return NONE, 0.0  # each guess would cost a whole row of logits
        for token in self._within_word.get(previous, ()):
            if automaton.advance(state, token) != NONE:
                return token, _WORD_GOES_ON
        if (state, previous) in self._chosen:
            return self._chosen[state, previous]
        if is_literal:
            return fixed, _TERM_ENDS
        return int(allowed[0]) if fixed == NONE else fixed, _ANY_TOKEN
