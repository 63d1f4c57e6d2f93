"""Greedy decoding on scripted models."""

import pytest
import torch

from absa_engine import Hybrid
from tests.builders import quad, values
from tests.scripted import scripted_engine

DISHES = ["soup", "fish", "rice", "wine", "cake", "tea"]
TEXT = f"good {' and '.join(DISHES)}"


@pytest.mark.parametrize("constraint", ["spans", "none"])
@pytest.mark.parametrize("template", ["mvp", "tree"])
def test_a_length_limit_leaves_whole_tuples(template, constraint):
    gold = tuple(map(quad, DISHES))
    engine = scripted_engine({gold: 1}, template=template)
    length = len(engine.extract(TEXT)[0].token_ids)
    counts = []
    for limit in [1, *range(12, 45), length - 1, length]:
        [found] = engine.extract(TEXT, max_new_tokens=limit, constraint=constraint)
        counts.append(len(found.tuples))
        assert values(found.tuples) == values(gold[: counts[-1]])
        assert (len(found.token_ids), found.truncated) == (limit, limit < length)
        assert not found.unreadable
    assert counts == sorted(counts)
    assert {0, 1, 2, 6} <= set(counts)


def test_the_default_limit_fits_26_tuples():
    dishes = [f"smoked duck dumpling {number}" for number in range(26)]
    gold = tuple(quad(dish, "very good", "FOOD#STYLE_OPTIONS") for dish in dishes)
    [found] = scripted_engine({gold: 1}, "t5").extract(
        f"very good {', '.join(dishes)}", split=False
    )
    assert (values(found.tuples), found.truncated) == (values(gold), False)


@pytest.mark.parametrize("cycle", [1, 3])
def test_a_model_that_repeats_itself_is_ended(cycle):
    gold = tuple(map(quad, DISHES[:cycle]))
    [found] = scripted_engine({gold * 100: 1}).extract(TEXT)
    assert values(found.tuples) == values(gold)
    assert len(found.token_ids) < 200
    assert not found.truncated


@pytest.mark.parametrize(
    ("options", "is_ended"),
    [
        ({}, True),
        ({"constraint": "none"}, False),
        ({"constraint": "none", "strategy": Hybrid()}, True),
    ],
)
def test_repeats_among_new_tuples_end_the_answer_too(options, is_ended):
    dishes = [f"dish {number}" for number in range(20)]
    gold = tuple(quad(name) for dish in dishes for name in (dish, "soup"))
    [found] = scripted_engine({gold: 1}).extract(f"good soup {' '.join(dishes)}", **options)
    assert values(found.tuples)[:6] == values(dict.fromkeys(gold))[:6]
    assert (len(found.tuples) <= 8, found.truncated) == (is_ended, False)


def test_a_few_repeats_do_not_end_the_answer():
    gold = (*map(quad, DISHES[:3]), *[quad("soup")] * 3, quad("tea"))
    assert scripted_engine({gold: 1}).extract(TEXT)[0].tuples[-1].aspect == "tea"


@pytest.mark.parametrize("constraint", ["spans", "none"])
@pytest.mark.parametrize("value", [-torch.inf, torch.nan])
def test_broken_logits_are_an_error(value, constraint):
    engine = scripted_engine({}, change_logits=lambda logits: logits.fill_(value))
    with pytest.raises(ValueError, match=r"NaN or infinite.*float16"):
        engine.extract(TEXT, constraint=constraint)


def test_an_id_beyond_the_tokenizer_is_never_chosen_under_a_constraint():
    gold = (quad("soup"),)
    engine = scripted_engine({gold: 1}, "t5", lambda logits: logits[32_120].fill_(50))
    assert values(engine.extract(TEXT)[0].tuples) == values(gold)
    [free] = engine.extract(TEXT, constraint="none", max_new_tokens=3)
    assert (free.token_ids, free.tuples) == ((32_120,) * 3, [])


@pytest.mark.parametrize("template", ["mvp", "tree"])
def test_confidence_counts_the_choice_to_begin_but_not_the_end(template):
    soup, fish, rice = map(quad, DISHES[:3])
    script = {(soup, fish): 0.42, (soup, fish, rice): 0.14, (soup,): 0.24, (rice,): 0.2}
    engine = scripted_engine(script, template=template)
    assert [one.confidence for one in engine.extract(TEXT)[0].tuples] == pytest.approx([0.8, 0.7])
    assert values(engine.extract(TEXT, min_confidence=0.75)[0].tuples) == values([soup])


def test_an_empty_answer_needs_a_checkpoint_that_was_trained_for_it():
    script = {(): 0.9, (quad("soup"),): 0.1}
    assert scripted_engine(script, allow_empty=True).extract(TEXT)[0].tuples == []
    assert len(scripted_engine(script).extract(TEXT)[0].tuples) == 1
