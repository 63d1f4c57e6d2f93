"""The vote on whole tuples among several answers to one text."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

from absa_engine.schema import Prediction, SentimentTuple, opinion_key


def vote(ballots: Sequence[tuple[Prediction, int]], needed: int | None) -> Prediction:
    """Each answer comes with its weight. A tuple's confidence becomes its share of the votes."""
    total = sum(weight for _, weight in ballots)
    needed = math.ceil(total / 2) if needed is None else needed
    alike = defaultdict(list)
    for answer, weight in ballots:
        for opinion in answer.tuples:
            alike[opinion_key(opinion)].append((opinion, weight))
    counted = ((same, sum(weight for _, weight in same)) for same in alike.values())
    return replace(
        ballots[0][0],
        tuples=[merged(same, count / total) for same, count in counted if count >= needed],
        truncated=any(answer.truncated for answer, _ in ballots),
        unreadable=sum(answer.unreadable * weight for answer, weight in ballots),
    )


def merged(same: Sequence[tuple[SentimentTuple, float]], confidence: float) -> SentimentTuple:
    """The first of one opinion's weighted tuples, with the median of each number."""
    first, _ = same[0]
    extra = {
        name: value if isinstance(value, str) else _median((t.extra[name], w) for t, w in same)
        for name, value in first.extra.items()
    }
    return replace(first, confidence=confidence, extra=extra)


def _median(weighted: Iterable[tuple[float, float]]) -> float:
    """The lower of two middle values, so that it is always one that the template can write."""
    numbers, weights = zip(*sorted(weighted), strict=True)
    totals = list(accumulate(weights))
    return next(n for n, total in zip(numbers, totals, strict=True) if 2 * total >= totals[-1])
