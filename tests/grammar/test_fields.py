"""A template's own fields and polarity labels, from its settings to the tuples."""

import json
from dataclasses import replace

import pytest

from absa_engine import HostedBatch, Labels, Number, SentimentTuple, Template, get_template
from absa_engine.grammar.built_in import TEMPLATES
from absa_engine.grammar.config import Config
from absa_engine.grammar.constraints import Constraint
from absa_engine.grammar.reader import read_answer
from tests import builders
from tests.fields import STYLE, TEXT, VA, pair, shown
from tests.test_hosted import reply_line

CONSTRAINTS = ("spans", "tokens", "none")
STARS = ["1", "2", "3", "4", "5 stars"]
GOLD = [
    pair(valence=7.25, arousal=1.0, style="direct"),
    pair("staff", "slow", valence=2.1, arousal=9.0, style="indirect"),
]


def read(grammar, answer, constraint):
    tokens = builders.answer_tokens(grammar.vocabulary, answer)
    assert Constraint(grammar, TEXT, constraint).automaton.accepts(tokens), answer
    return read_answer(grammar, TEXT, tokens, constraint)


@pytest.mark.parametrize("kind", ["t5", "smollm2"])
@pytest.mark.parametrize("name", TEMPLATES)
def test_every_template_writes_fields(name, kind):
    grammar = builders.grammar(kind, get_template(name, "aope", fields=VA | STYLE), None)
    for constraint in CONSTRAINTS:
        found = read(grammar, grammar.template.target_for(GOLD), constraint)
        assert shown(found.tuples) == shown(GOLD)
        assert (found.elements, found.fields) == (("aspect", "opinion"), VA | STYLE)


@pytest.mark.parametrize("kind", ["t5", "bart", "smollm2", "byte-fallback"])
@pytest.mark.parametrize(
    ("layout", "separator"),
    [
        ("{aspect} | {n}", " ; "),
        ("{aspect}#{n}", ";"),
        ("({n}) {aspect}", " ; "),
        ("{aspect} scores {n}.", " Also "),
        ("{aspect} - {n}", ". "),
    ],
)
@pytest.mark.parametrize("number", [Number(-1, 1, decimals=1), Number(-2, 12)])
def test_every_number_can_be_written_and_read(number, layout, separator, kind):
    template = Template("{text}", layout, separator, fields={"n": number})
    grammar = builders.grammar(kind, template, None)
    for value in number.values:
        gold = [SentimentTuple(aspect, extra={"n": value}) for aspect in ("soup", "staff")]
        for constraint in CONSTRAINTS:
            found = read(grammar, template.target_for(gold), constraint)
            assert shown(found.tuples) == shown(gold), constraint


@pytest.mark.parametrize("values", ["9.01, direct", "0.99, direct", "7.5, direct", "7.50, sly"])
def test_spans_allow_no_other_value(values):
    template = get_template("gas", "aope", fields={"valence": VA["valence"]} | STYLE)
    grammar = builders.grammar("t5", template, None)
    tokens = builders.answer_tokens(grammar.vocabulary, f"(soup, good, {values})")
    assert not Constraint(grammar, TEXT, "spans").automaton.accepts(tokens)


@pytest.mark.parametrize(
    ("values", "extra"),
    [
        ("7.5, Direct", {"valence": 7.5, "style": "direct"}),
        ("3.456, indirect", {"valence": 3.46, "style": "indirect"}),
        ("9.5, direct", None),
        ("nan, direct", None),
        ("7.50, sly", None),
        ("7.50", None),
    ],
)
def test_a_free_answer_gives_valid_values_or_is_unreadable(values, extra):
    template = get_template("gas", "aope", fields={"valence": VA["valence"]} | STYLE)
    found = read(builders.grammar("t5", template, None), f"(soup, good, {values})", "none")
    assert [t.extra for t in found.tuples] == ([extra] if extra else [])
    assert found.unreadable == (extra is None)


def test_a_label_makes_another_tuple_and_a_number_does_not():
    grammar = builders.grammar("t5", get_template("mvp", "aope", fields=VA | STYLE), None)
    first = GOLD[0]
    again, other = (pair(**first.extra | new) for new in ({"valence": 3}, {"style": "indirect"}))
    found = read(grammar, grammar.template.target_for([first, again, other]), "spans")
    assert shown(found.tuples) == shown([first, other])


@pytest.mark.parametrize("polarities", [STARS, ["positive", "negative", "conflict"]])
@pytest.mark.parametrize("name", TEMPLATES)
def test_own_polarity_labels(name, polarities):
    grammar = builders.grammar("t5", get_template(name, "e2e", polarities=polarities), None)
    gold = [SentimentTuple("soup", polarity=label) for label in polarities]
    for constraint in CONSTRAINTS:
        assert shown(read(grammar, grammar.template.target_for(gold), constraint).tuples) == shown(
            gold
        )


def test_fields_keep_their_places_in_every_order():
    template = get_template("mvp", "aope", "OA", fields=STYLE)
    assert template.layout == "[O] {opinion} [A] {aspect} [style] {style}"
    orders = [("opinion", "aspect", "style"), ("aspect", "opinion", "style")]
    assert template.usual_orders() == orders
    with pytest.raises(ValueError, match="keep their places"):
        template.reordered(["style", "aspect", "opinion"])


def test_a_model_may_pick_the_order_of_the_elements_around_fields():
    template = get_template("dlo", "aope", fields=VA | STYLE)
    found = read(
        builders.grammar("t5", template, None), template.reordered("OA").target_for(GOLD), "spans"
    )
    assert shown(found.tuples) == shown(GOLD)


def test_an_unnamed_field_of_a_file_stands_in_by_position():
    template = get_template("gas", "aope", fields=STYLE)
    assert template.target_for([pair(element_5="indirect")]) == "(soup, good, indirect)"
    with pytest.raises(ValueError, match='style must be one of "direct", "indirect", not None'):
        template.target_for([pair(note="indirect")])


def test_settings_survive_the_file(tmp_path):
    own = {"fields": VA | STYLE, "polarities": STARS, "system": "Be brief."}
    config = Config.resolve(get_template("mvp", "aste", **own), views=["AOS", "SOA"])
    config.save(path := tmp_path / "absa_engine.json")
    assert Config.load(path) == config
    assert Config.load(path, template="mvp") == config
    assert Config.load(path, template="gas").template == get_template("gas", "aste", **own)


def test_a_template_without_them_is_stored_as_ever(tmp_path):
    (config := Config.resolve("mvp", "aste")).save(path := tmp_path / "absa_engine.json")
    assert list(json.loads(path.read_text())["template"])[-1] == "examples"
    assert repr(config.template).endswith("chat=False, examples='')")


def test_a_hosted_model_is_told_of_fields_and_its_reply_has_them(tmp_path):
    template = get_template("llm", "e2e", fields=VA | STYLE, polarities=STARS)
    batch = HostedBatch(template=template)
    [request] = batch.requests([TEXT], "any")
    prompt = request["body"]["messages"][0]["content"]
    for line in ("valence: a number from 1.00 to 9.00", 'one of "direct"', '"4" or "5 stars"'):
        assert line in prompt
    reply = 'Sentiment elements: [("soup", "4", "7.5", "6", "direct")]'
    (tmp_path / "replies").write_text(reply_line(request, reply))
    [found] = batch.read_replies(tmp_path / "replies", [TEXT])
    extra = {"valence": 7.5, "arousal": 6, "style": "direct"}
    assert shown(found.tuples) == [("soup", None, "4", extra)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Number(9, 1), "the lower first"),
        (lambda: Number("1", 9), "two bounds"),
        (lambda: Number(0, float("inf")), "two bounds"),
        (lambda: Number(0.5, 9), "need more than decimals=0"),
        (lambda: Number(1, 9, decimals=-1), "from 0 to 6"),
        (lambda: Number(0, 1000, decimals=2), "fewer decimals"),
        (lambda: Labels("direct"), "a list of labels"),
        (lambda: Labels(["direct"]), "from 2 to"),
        (lambda: Labels([1, 2]), "must be strings"),
        (lambda: Labels(["a", "A"]), "more than case"),
    ],
)
def test_bad_kinds(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fields": {}}, "unknown placeholder {style}"),
        ({"fields": VA | STYLE}, "lacks the field 'valence'"),
        ({"fields": {"style": ["a", "b"]}}, "must be Labels or a Number"),
        ({"fields": {"confidence": Number(0, 1)}}, "cannot be named"),
        ({"layout": "{style}"}, "needs an element"),
        ({"markers": {"style": "[I]"}}, "out of markers"),
        ({"polarity_words": {1: "bad", 5: "good"}}, "must be strings"),
        ({"polarity_words": {"1": "bad", "2": "Bad"}}, "more than case"),
        ({"system": "Be brief."}, "chat=True"),
    ],
)
def test_bad_templates(changes, message):
    with pytest.raises(ValueError, match=message):
        replace(Template("{text}", "{aspect}: {style}", "; ", fields=STYLE), **changes)
