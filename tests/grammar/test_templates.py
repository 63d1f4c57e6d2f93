import pytest

from absa_engine import Example, SentimentTuple, Template, get_template
from absa_engine.grammar.normalisation import STEPS, normalise

TUPLES = [
    SentimentTuple("soup", "FOOD#STYLE_OPTIONS", "tasty", "positive"),
    SentimentTuple(None, "service general", None, "neutral"),
]


@pytest.mark.parametrize(
    ("name", "task", "prompt", "target"),
    [
        (
            "mvp",
            "acos",
            "{x} [A] [O] [C] [S]",
            "[A] soup [O] tasty [C] food style_options [S] great [SSEP] "
            "[A] it [O] null [C] service general [S] ok",
        ),
        (
            "markers",
            "tasd",
            "{x} [A] [C] [P]",
            "[A] soup [C] food style_options [P] great [;] [A] it [C] service general [P] ok",
        ),
        (
            "tree",
            "acos",
            "Review: {x}\nOpinions:",
            " (soup, Food Style_Options, [tasty, Positive]), "
            "(NULL, Service General, [NULL, Neutral])",
        ),
        (
            "otg",
            "acos",
            "{x}",
            "( root ( quad ( aspect ( food style_options , soup ) ) , "
            "( opinion ( positive , tasty ) ) ) , ( quad ( aspect ( service general , NULL ) ) , "
            "( opinion ( neutral , NULL ) ) ) )",
        ),
        (
            "paraphrase",
            "acos",
            "{x}",
            "food style_options is great because soup is tasty [SSEP] "
            "service general is ok because it is null",
        ),
        (
            "gas",
            "tasd",
            "{x}",
            "(soup, food style_options, positive); (NULL, service general, neutral)",
        ),
        ("tree", "e2e", "Review: {x}\nOpinions:", " (soup, Positive), (NULL, Neutral)"),
    ],
)
def test_prompt_and_target(name, task, prompt, target):
    template = get_template(name, task)
    assert template.prompt_for("{x}") == prompt
    assert template.target_for(TUPLES) == target


def test_llm_prompt():
    shown = Example("odd {text}", TUPLES)
    template = get_template("llm", "tasd", instruction="Pick from {categories}.", examples=[shown])
    assert template.prompt_for("{examples}", ["FOOD#QUALITY", "x"]) == (
        'Pick from "food quality", "x".\n\nReview: """odd {text}"""\nAnswer: Sentiment elements: '
        '[("soup", "food style_options", "positive"), ("null", "service general", "neutral")]\n\n'
        'Review: """{examples}"""\nAnswer:'
    )
    with pytest.raises(ValueError, match="Only the llm template"):
        get_template("mvp", "tasd", examples=[shown])


def test_marker_order():
    template = get_template("mvp", "e2e", order=["polarity", "aspect"])
    assert template.prompt_for("x") == "x [S] [A]"
    assert template.target_for(TUPLES[:1]) == "[S] great [A] soup"
    assert get_template("mvp", "e2e", order="SA") == template
    with pytest.raises(ValueError, match="once each"):
        get_template("mvp", "e2e", order=["aspect", "category"])


@pytest.mark.parametrize(
    ("prompt", "layout", "message"),
    [
        ("no hole", "{aspect}", "exactly once"),
        ("{text}", "{aspect} {aspect}", "once"),
        ("{text}", "{aspect}{polarity}", "cannot touch"),
    ],
)
def test_bad_templates(prompt, layout, message):
    with pytest.raises(ValueError, match=message):
        Template(prompt, layout, "; ")


def test_normalisation_writes_text_as_the_acos_files_do():
    assert normalise("The Café isn't\tbad: $9.50!", STEPS) == "the cafe isn ' t bad : $ 9 . 50 !"
