"""Scores of tuples with fields."""

import math

import pytest

from absa_engine import Example, Prediction, score
from absa_engine.evaluation import breakdown, errors, significance
from absa_engine.metrics import compare
from absa_engine.schema import TASKS
from tests.fields import STYLE, TEXT, VA, pair


def predicted(fields, *tuples):
    return [Prediction(TEXT, list(tuples), TASKS["aope"], fields=fields)]


def gold(*tuples):
    return [Example(TEXT, list(tuples), TASKS["aope"])]


@pytest.mark.parametrize("name", ["style", "element_5"])
def test_a_label_field_counts_as_an_element(name):
    found = predicted(STYLE, pair(style="direct"), pair("staff", "slow", style="direct"))
    right = gold(pair(**{name: "Direct"}), pair("staff", "slow", **{name: "indirect"}))
    result = score(found, right)
    assert (result.f1, result.elements) == (50, ("aspect", "opinion", "style"))
    assert score(found, right, task="aope").f1 == 100
    assert breakdown.by_label(compare(found, right), "style")["direct"].precision == 50
    assert errors.find_errors(found, right) == {
        ("style", "other label"): [errors.Error(TEXT, "indirect", "direct")]
    }


def test_numbers_give_a_continuous_f1_and_errors():
    found = predicted(
        VA,
        pair(valence=8, arousal=6),
        pair("staff", "slow", valence=2, arousal=7),
        pair("tea", valence=1, arousal=1),
    )
    right = gold(pair(valence=5, arousal=2), pair("staff", "slow", valence=2, arousal=7))
    credit = 2 - 5 / math.sqrt(128)
    assert score(found, right).figures == pytest.approx(
        {
            "precision": 200 / 3,
            "recall": 100,
            "f1": 80,
            "continuous_precision": 100 * credit / 3,
            "continuous_recall": 100 * credit / 2,
            "continuous_f1": 200 * credit / 5,
            "valence_rmse": math.sqrt(9 / 2),
            "arousal_rmse": math.sqrt(16 / 2),
        }
    )
    assert significance.f1_interval(compare(found, right)) == pytest.approx([200 * credit / 5] * 2)


def test_without_a_correct_tuple_there_is_no_error_to_give():
    result = score(predicted(VA), gold(pair(valence=5, arousal=2)))
    assert (result.continuous_f1, result.rmse) == (0, {})


def test_under_dimabsas_convention_a_repeat_earns_nothing_and_repeated_gold_counts():
    once, twice = [pair(valence=5, arousal=5)], [pair(valence=5, arousal=5)] * 2
    assert score(predicted(VA, *twice), gold(*once)).continuous_f1 == 100
    assert score(predicted(VA, *twice), gold(*once), convention="dimabsa").continuous_f1 == 0
    assert score(predicted(VA, *once), gold(*twice), convention="dimabsa").credit == 2


def test_a_field_that_the_gold_lacks_is_left_out_with_a_warning():
    with pytest.warns(UserWarning, match="no 'style'"):
        assert score(predicted(STYLE, pair(style="direct")), gold(pair())).f1 == 100


def test_a_field_that_only_the_gold_has_is_not_scored():
    assert list(score(predicted({}, pair()), gold(pair(valence=1))).figures.values()) == [100] * 3


def test_gold_on_another_scale_is_an_error():
    with pytest.raises(ValueError, match=r"good soup.* valence must be a number from 1"):
        score(predicted(VA), gold(pair(valence=-0.5, arousal=2)))
