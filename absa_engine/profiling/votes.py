"""What each of Hybrid's votes did to its tuple, against Greedy's answer and the gold labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from absa_engine.grammar.reader import Field, Reader
from absa_engine.grammar.words import as_text
from absa_engine.metrics import Key
from absa_engine.schema import tuple_key
from absa_engine.strategies.span_vote import Candidate, Election


@dataclass(frozen=True)
class Ballot:
    values: list[str]
    votes: int
    won: list[bool]  # for each value
    finished: bool  # if not, `values` is partial and the votes do not count


@dataclass(frozen=True)
class Vote:
    tuple_index: int
    uncertain: str
    elements: list[str]
    pool: list[Ballot]
    outcome: str  # "kept" or "changed", or with labels also "fixed" or "broke"
    was_wrong: bool | None  # Greedy's tuple in the same place
    was_fixable: bool | None  # it was wrong, and the samples held values that make it right


class Judge:
    """For one text. `gold` holds its tuples' keys over the `scored` elements, or is None."""

    def __init__(
        self,
        reader: Reader,
        greedy: Sequence[int],
        final: Sequence[int],
        gold: Sequence[Key] | None,
        scored: Sequence[str],
    ) -> None:
        self._reader, self._gold, self._scored = reader, gold, scored
        self._answers = reader.fields(greedy), reader.fields(final)

    def vote(self, election: Election) -> Vote:
        old, new = (
            [field for field in fields if field.tuple_index == election.tuple_index]
            for fields in self._answers
        )
        span = list(election.elements)
        is_same = not election.candidates or self._key(old, span) == self._key(new, span)
        outcome, was_wrong, was_fixable = "kept" if is_same else "changed", None, None
        if self._gold is not None:
            was_wrong, is_wrong = (self._key(t, self._scored) not in self._gold for t in (old, new))
            if not is_same and was_wrong != is_wrong:
                outcome = "fixed" if was_wrong else "broke"
            was_fixable = was_wrong and (not is_wrong or self._could_be_right(new, election))
        where = election.tuple_index, election.uncertain, span
        return Vote(*where, _pool(election), outcome, was_wrong, was_fixable)

    def _could_be_right(self, final: Sequence[Field], election: Election) -> bool:
        """With any mix of the sampled values, and the other elements as they were written."""
        candidates = *election.candidates, *election.unfinished
        sampled = (field for candidate in candidates for field in candidate.fields if field.closed)
        tuples = (
            [value if value.element == field.element else field for field in final]
            for value in sampled
        )
        keys = filter(None, (self._key(fields, self._scored) for fields in tuples))
        options = list(map(set, zip(*keys, strict=True)))
        return bool(options) and any(
            all(map(set.__contains__, options, right)) for right in self._gold or ()
        )

    def _key(self, fields: Sequence[Field], elements: Sequence[str]) -> Key | None:
        sentiment = self._reader.tuple_of(fields)
        return tuple_key(sentiment, elements) if sentiment else None


def _pool(election: Election) -> list[Ballot]:
    pool = []
    for candidate in sorted(election.candidates, key=lambda candidate: -candidate.votes):
        won = [value == best for value, best in zip(candidate.values, election.values, strict=True)]
        pool.append(Ballot(_spellings(candidate), candidate.votes, won, finished=True))
    for candidate in election.unfinished:
        won = [False] * len(candidate.fields)
        pool.append(Ballot(_spellings(candidate), candidate.votes, won, finished=False))
    return pool


def _spellings(candidate: Candidate) -> list[str]:
    return [as_text(field.spelling) for field in candidate.fields]
