"""A label field is voted on as an element is. A number is no part of a tuple's identity."""

import pytest

from absa_engine import (
    Beam,
    Consensus,
    Example,
    Greedy,
    Hybrid,
    MultiView,
    Sample,
    SelfConsistency,
    SentimentTuple,
    Template,
    get_template,
    profile,
)
from tests.fields import STYLE, TEXT, VA, pair, shown
from tests.scripted import fix_draws, scripted_engine

FIELDS = {"valence": VA["valence"]} | STYLE
TEMPLATE = get_template("mvp", "aope", fields=FIELDS)
CONSTRAINTS = ("spans", "tokens", "none")


def soup(valence, style="direct", opinion="good"):
    return pair(opinion=opinion, valence=valence, style=style)


def engine_of(*answers, template=TEMPLATE, by_view=None, family="llama"):
    """Each answer is a tuple or several, followed by its probability."""

    def script(rows):
        return {template.target_for(row[:-1]): row[-1] for row in rows}

    views = {
        order: {template.reordered(order).target_for(tuples): 1.0}
        for order, tuples in (by_view or {}).items()
    }
    return scripted_engine(script(answers), family, by_view=views, template=template, task=None)


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize(
    "strategy",
    [
        Greedy(),
        Sample(),
        Beam(2),
        SelfConsistency(3),
        MultiView(1),
        Hybrid(threshold=-1),
        Consensus(),
    ],
    ids=lambda strategy: type(strategy).__name__,
)
def test_every_strategy_keeps_each_tuples_own_values(strategy, constraint):
    gold = [soup(7.25), soup(2.5, "indirect"), pair("staff", "slow", valence=3, style="direct")]
    [found] = engine_of((*gold, 1.0)).extract(TEXT, strategy=strategy, constraint=constraint)
    assert shown(found.tuples) == shown(gold)
    assert found.fields == FIELDS


@pytest.mark.parametrize("constraint", CONSTRAINTS)
@pytest.mark.parametrize("family", ["llama", "t5"])
@pytest.mark.parametrize("strategy", [Greedy(), Hybrid(), Consensus()], ids=repr)
def test_doubt_about_a_number_lowers_no_confidence_and_starts_no_rollback(
    strategy, family, constraint
):
    engine = engine_of(
        (soup(7.25), 0.3), (soup(7.5), 0.28), (soup(6), 0.27), (soup(5), 0.15), family=family
    )
    [found] = engine.extract(TEXT, strategy=strategy, constraint=constraint)
    assert shown(found.tuples) == shown([soup(7.25)])
    assert (found.tuples[0].confidence, found.rollbacks) == (pytest.approx(1), 0)


def test_doubt_about_a_label_does():
    engine = engine_of((soup(7), 0.6), (soup(7, "indirect"), 0.4))
    assert engine.extract(TEXT)[0].tuples[0].confidence == pytest.approx(0.6)


def test_hybrid_votes_on_a_label(monkeypatch):
    fix_draws(monkeypatch, [0.99, 0.99, 0.99, 0.0, 0.0])
    engine = engine_of((soup(7), 0.55), (soup(7, "indirect"), 0.45))
    [found] = engine.extract(TEXT, strategy=Hybrid())
    assert (shown(found.tuples), found.rollbacks) == (shown([soup(7, "indirect")]), 1)


def test_the_profiler_sees_a_rollback_fix_a_label(monkeypatch):
    fix_draws(monkeypatch, [0.99, 0.99, 0.99, 0.0, 0.0])
    engine = engine_of((soup(7), 0.55), (soup(7, "indirect"), 0.45))
    gold = Example(TEXT, [soup(6, "indirect")], TEMPLATE.elements, fields=FIELDS)
    assert profile(engine, [gold], runs=1).outcomes["style"]["fixed"] == 1


def test_hybrid_writes_the_number_that_goes_with_the_winner(monkeypatch):
    fix_draws(monkeypatch, [0.99, 0.99, 0.99, 0.0, 0.0])
    template = get_template("mvp", "aope", fields={"valence": VA["valence"]})
    staff = pair("staff", "slow", valence=2)
    engine = engine_of((pair(valence=7), 0.55), (staff, 0.45), template=template)
    [found] = engine.extract(TEXT, strategy=Hybrid())
    assert shown(found.tuples) == shown([staff])


def test_a_number_within_a_rollback_span_lowers_no_confidence(monkeypatch):
    fix_draws(monkeypatch, [0.99, 0.99, 0.0, 0.0, 0.0])
    template = Template(
        "{text} =", " {aspect} | {valence} | {opinion} | {style}", " ;", fields=FIELDS
    )
    engine = engine_of((soup(7), 0.55), (soup(6), 0.45), template=template)
    [found] = engine.extract(TEXT, strategy=Hybrid("quadruple", threshold=-1))
    assert (shown(found.tuples), found.tuples[0].confidence) == (shown([soup(7)]), 1)


def test_consensus_branches_on_a_label_after_a_doubtful_number():
    rows = [
        (soup(v, style), p / 2) for v in (6, 7) for style, p in (("direct", 0.6), ("indirect", 0.4))
    ]
    [found] = engine_of(*rows).extract(TEXT, strategy=Consensus(support=0.3))
    assert {t.extra["style"]: round(t.confidence, 3) for t in found.tuples} == {
        "direct": 0.6,
        "indirect": 0.4,
    }


def test_views_that_differ_in_a_number_agree_on_its_median():
    template = get_template("mvp", "aste", fields=FIELDS)

    def labelled(valence, style="direct"):
        return [
            SentimentTuple(
                "soup", None, "good", "positive", extra={"valence": valence, "style": style}
            )
        ]

    views = {"OAS": labelled(6.5), "SAO": labelled(6), "SOA": labelled(1, "indirect")}
    engine = engine_of((*labelled(9), 1.0), template=template, by_view=views)
    [found] = engine.extract(TEXT, strategy=MultiView(["AOS", *views]))
    assert (shown(found.tuples), found.tuples[0].confidence) == (shown(labelled(6.5)), 0.75)


def test_samples_that_differ_in_a_number_vote_together(monkeypatch):
    fix_draws(monkeypatch, [0.0, 0.6, 0.99])
    engine = engine_of((soup(2), 0.4), (soup(5), 0.35), (soup(8), 0.25))
    [found] = engine.extract(TEXT, strategy=SelfConsistency(3, top_k=3))
    assert (shown(found.tuples), found.tuples[0].confidence) == (shown([soup(5)]), 1)


def test_a_review_keeps_its_fields_when_it_is_split():
    [found] = engine_of((soup(7), 1.0)).extract("A good soup. Such good soup!")
    assert (shown(found.tuples), found.fields) == (shown([soup(7)] * 2), FIELDS)
