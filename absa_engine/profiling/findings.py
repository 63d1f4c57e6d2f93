"""What each rollback did to its sentence, against Greedy's answer and the gold labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from absa_engine.grammar.words import as_text
from absa_engine.profiling.recorder import Answer, Recorder, Token
from absa_engine.schema import Example, SentimentTuple, numbers_among, tuple_key
from absa_engine.strategies.span_vote import Candidate, Election

OUTCOMES = ("kept", "changed", "fixed", "broke")


@dataclass(frozen=True)
class Ballot:
    values: list[str]
    votes: int
    won: list[bool]  # for each value
    finished: bool  # if not, `values` is partial and the votes do not count


@dataclass(frozen=True)
class Finding:
    tuple_index: int
    uncertain: str
    elements: list[str]
    pool: list[Ballot]
    outcome: str  # "fixed" and "broke" are changes too


@dataclass(frozen=True)
class Sentence:
    text: str
    tokens: list[Token]
    greedy: str
    rollbacks: list[Finding]


def sentence(text: str, gold: Example | None, greedy: Recorder, hybrid: Recorder) -> Sentence:
    before, after = greedy.answer_to(text), hybrid.answer_to(text)
    findings = [_finding(vote, before, after, gold) for vote in hybrid.elections.get(text, [])]
    return Sentence(text, after.tokens, "".join(token.text for token in before.tokens), findings)


def _finding(election: Election, before: Answer, after: Answer, gold: Example | None) -> Finding:
    ranked = sorted(election.candidates, key=lambda candidate: -candidate.votes)
    pool = []
    for candidate in ranked:
        won = [value == best for value, best in zip(candidate.values, election.values, strict=True)]
        pool.append(Ballot(_spellings(candidate), candidate.votes, won, finished=True))
    for candidate in election.unfinished:
        won = [False] * len(candidate.fields)
        pool.append(Ballot(_spellings(candidate), candidate.votes, won, finished=False))
    elements = list(election.elements)
    old, new = (answer.tuples.get(election.tuple_index) for answer in (before, after))
    outcome = "kept" if not ranked or _key(old, elements) == _key(new, elements) else "changed"
    if gold and outcome == "changed":
        written = {name for t in (old, new) if t for name in t.extra}
        labels = written & (gold.fields.keys() - numbers_among(gold.fields).keys())
        scored = [*gold.elements, *labels]
        right = {tuple_key(t, scored) for t in gold.tuples}
        was_right, is_right = (_key(t, scored) in right for t in (old, new))
        if was_right != is_right:
            outcome = "fixed" if is_right else "broke"
    return Finding(election.tuple_index, election.uncertain, elements, pool, outcome)


def _spellings(candidate: Candidate) -> list[str]:
    return [as_text(field.spelling) for field in candidate.fields]


def _key(sentiment: SentimentTuple | None, elements: Sequence[str]) -> object:
    return sentiment and tuple_key(sentiment, elements)
