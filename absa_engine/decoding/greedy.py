"""Greedy decoding."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

from absa_engine.decoding.lane import Choice
from absa_engine.decoding.strategy import Decoding, Request

# Real labels repeat a tuple now and then, so one repeat is no sign of a loop.
_REPEATS_THAT_END = 4
_TOKENS_BETWEEN_CHECKS = 64


@dataclass(frozen=True)
class Greedy:
    """Take the likeliest allowed token at every position."""

    top_tokens = 1
    whole_row_entropy = False

    def extra_slots(self, prompt_length: int, limit: int) -> int:
        return 0

    def decode(self, request: Request) -> Decoding:
        return decode_greedily(request)


def decode_greedily(
    request: Request, review: Callable[[int, Choice], Decoding] | None = None
) -> Decoding:
    """`review` is given each choice once it is made, with its position, and may rewrite it."""
    next_check = _TOKENS_BETWEEN_CHECKS
    while not request.lane.stopped:
        lane = request.lane
        while (choice := lane.choice) is None:
            yield [lane]
        position = lane.position
        lane.write(choice.tokens[0], choice.log_probs[0])
        if review:
            yield from review(position, choice)
        if request.lane.position >= next_check:
            next_check += _TOKENS_BETWEEN_CHECKS
            if _is_looping(request):
                return


def _is_looping(request: Request) -> bool:
    """Whether the last few tuples were all written before. Unconstrained output is left alone."""
    if not request.reader.automaton:
        return False
    fields = request.reader.fields(request.lane.tokens)
    tuples = [
        tuple(field.spelling for field in own)
        for _, own in groupby(fields, key=lambda field: field.tuple_index)
    ][:-1]
    return bool(tuples) and set(tuples) == set(tuples[:-_REPEATS_THAT_END])
