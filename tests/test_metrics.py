import pytest

from absa_engine import Example, Prediction, SentimentTuple, score


def rows(kind, *tuples_of_each, **fields):
    return [
        kind(f"text {row}", [SentimentTuple(*one) for one in tuples], **fields)
        for row, tuples in enumerate(tuples_of_each)
    ]


def test_sets_ignoring_case_and_spaces():
    gold = rows(Example, [("VT 's", "FOOD#QUALITY")] * 2, [("fish tacos", "FOOD#QUALITY")], [])
    found = [("vt's", "food quality")] * 2, [("fish", "food quality")], [(None, "food quality")]
    result = score(rows(Prediction, *found), gold)
    assert (result.correct, result.predicted, result.gold) == (1, 3, 2)
    assert (result.precision, result.recall, result.f1) == pytest.approx((100 / 3, 50, 40))


def test_a_literal_it_is_not_an_implicit_aspect():
    gold = rows(Example, [("it", "food")])
    assert score(rows(Prediction, [(None, "food")]), gold).f1 == 0
    assert score(rows(Prediction, [("It", "food")]), gold).f1 == 100


def test_only_shared_elements_are_compared():
    elements = ("aspect", "category", "polarity")
    gold = rows(Example, [("soup", "food", None, "positive")], elements=elements)
    result = score(rows(Prediction, [("soup", "food", "hot", "positive")]), gold)
    assert (result.f1, result.elements) == (100, elements)


def test_nothing_predicted():
    assert score(rows(Prediction, []), rows(Example, [])).f1 == 0


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        (rows(Prediction, [("soup", "laptop")]), "nothing in common"),
        (rows(Prediction, [], []), "2 predictions for 1"),
        ([Prediction("another text")], "same order"),
    ],
)
def test_mismatches(predictions, message):
    with pytest.raises(ValueError, match=message):
        score(predictions, rows(Example, [("soup", "food")]))


def test_the_category_check_can_be_left_out():
    found, gold = rows(Prediction, [("soup", "laptop")]), rows(Example, [("soup", "food")])
    assert score(found, gold, check_categories=False).f1 == 0
