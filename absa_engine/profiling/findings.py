"""What rolling back did to each sentence, against Greedy's answer and the gold labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from absa_engine._native import Lane
from absa_engine.grammar.grammar import Grammar
from absa_engine.metrics import compare, with_fields
from absa_engine.profiling.recorder import Recorder
from absa_engine.profiling.votes import Judge, Vote
from absa_engine.schema import ELEMENTS, Example, Prediction, SentimentTuple, tuple_key
from absa_engine.strategies.rollback import merge_endings
from absa_engine.strategies.span_vote import Election

OUTCOMES = ("fixed", "broke", "changed", "kept")


class Token(NamedTuple):
    text: str
    entropy: float | None  # None where the model was not asked


@dataclass(frozen=True)
class Line:
    """A tuple that someone wrote, and who did."""

    values: list[str]
    in_gold: bool | None  # None without labels
    in_greedy: bool
    in_answer: bool
    support: float | None  # under Consensus


@dataclass(frozen=True)
class Sentence:
    text: str
    outcome: str  # "fixed" if it has fewer errors than Greedy's answer, and "broke" if more
    elements: Sequence[str]
    tuples: list[Line]
    tokens: list[Token]
    rollbacks: list[Vote]


def sentence(
    greedy: Prediction, answer: Prediction, gold: Example | None, recorder: Recorder
) -> Sentence:
    """`recorder` has traced the call that gave `answer`."""
    scoring = compare([answer], [gold or answer], check_categories=False)
    elements, outcomes = scoring.elements, recorder.outcomes.get(answer.text, [])
    weighed = [t for outcome in outcomes if not isinstance(outcome, Election) for t in outcome]
    labels = [with_fields(t, scoring.fields) for t in gold.tuples] if gold else []
    right, before, after, support = sides = [
        {tuple_key(t, elements): t for t in tuples}
        for tuples in (labels, greedy.tuples, answer.tuples, weighed)
    ]
    lines = [
        Line(
            _values(sentiment, elements),
            key in right if gold else None,
            key in before,
            key in after,
            support[key].confidence if key in support else None,
        )
        for key, sentiment in {key: t for side in sides for key, t in side.items()}.items()
    ]
    outcome = "kept" if before.keys() == after.keys() else "changed"
    if gold and (saved := len(before.keys() ^ right) - len(after.keys() ^ right)):
        outcome = "fixed" if saved > 0 else "broke"
    if answer.text not in recorder.answers:
        return Sentence(answer.text, outcome, elements, lines, [], [])
    reader, lane = recorder.answers[answer.text]
    judge = Judge(reader, greedy.token_ids, lane.tokens, list(right) if gold else None, elements)
    votes = [judge.vote(outcome) for outcome in outcomes if isinstance(outcome, Election)]
    return Sentence(answer.text, outcome, elements, lines, _tokens(lane, reader.grammar), votes)


def count_sentences(sentences: Sequence[Sentence]) -> dict[str, int]:
    tally = Counter(sentence.outcome for sentence in sentences)
    return {outcome: tally[outcome] for outcome in OUTCOMES}


def count_votes(sentences: Sequence[Sentence]) -> dict[str, dict[str, int]]:
    """For each uncertain element, and for "all". A vote that fixed or broke is a change too."""
    votes = [vote for sentence in sentences for vote in sentence.rollbacks]
    present = {vote.uncertain for vote in votes}
    names = [*(name for name in ELEMENTS if name in present), *sorted(present - {*ELEMENTS})]
    groups = {name: [vote for vote in votes if vote.uncertain == name] for name in names}
    counts = {}
    for name, group in (groups | {"all": votes}).items():
        tally = Counter(vote.outcome for vote in group)
        counts[name] = {"rollbacks": len(group), "changed": len(group) - tally["kept"]}
        if any(vote.was_wrong is not None for vote in votes):
            counts[name] |= {
                "fixed": tally["fixed"],
                "broke": tally["broke"],
                "wrong before": sum(bool(vote.was_wrong) for vote in group),
                "fixable": sum(bool(vote.was_fixable) for vote in group),
            }
    return counts


def _values(sentiment: SentimentTuple, elements: Sequence[str]) -> list[str]:
    values = vars(sentiment) | dict(sentiment.extra)
    return ["(implicit)" if values[name] is None else str(values[name]) for name in elements]


def _tokens(lane: Lane, grammar: Grammar) -> list[Token]:
    tokens = []
    for position, piece in enumerate(grammar.vocabulary.pieces(lane.tokens)):
        choice = lane.choice_at(position)
        entropy = merge_endings(choice, position, grammar).entropy if choice else None
        tokens.append(Token(piece.decode(errors="replace"), entropy))
    return tokens
