"""A checkpoint's template is found from its answers, and a wrong one is noticed."""

import warnings
from dataclasses import replace

import pytest

from absa_engine import Engine, get_template
from absa_engine.cli.main import main
from absa_engine.detection import PROBES
from absa_engine.generate.look_ahead import LookAhead
from tests.builders import CATEGORIES, answer_tokens, quad, vocabulary


@pytest.fixture
def writing(monkeypatch, tiny_checkpoint, tmp_path):
    """A checkpoint without settings. It writes a template for its prompt, and echoes any other."""
    for file in tiny_checkpoint.iterdir():
        if file.name != "absa_engine.json":
            (tmp_path / file.name).symlink_to(file)

    def checkpoint(template):
        known, t5 = {}, vocabulary("t5")
        for text, (aspects, opinions) in PROBES.items():
            pairs = zip(aspects.split(), opinions.split(), strict=True)
            answer = template.target_for([quad(*pair) for pair in pairs])
            known[tuple(t5.tokenizer.encode(template.prompt_for(text)))] = answer_tokens(t5, answer)
        monkeypatch.setattr(
            LookAhead,
            "likeliest",
            lambda _, prompts, *limits: [known.get(ids, list(ids)) for ids, _ in prompts],
        )
        return tmp_path

    return checkpoint


@pytest.mark.parametrize(
    "named",
    [
        ("mvp", "acos"),
        ("mvp", "aope"),
        ("markers", "tasd"),
        ("dlo", "aste"),
        ("tree", "acos"),
        ("otg", "acos"),
        ("paraphrase", "acos"),
        ("paraphrase", "tasd"),
        ("gas", "aste"),
        ("gas", "tasd"),
        ("gas", "acsa"),
        ("gas", "acos", "OACS"),
    ],
    ids="-".join,
)
def test_the_template_task_and_order_are_found(named, writing):
    folder = writing(template := get_template(*named))
    with pytest.warns(UserWarning, match=f"writes {named[0]} for {named[1]}"):
        assert Engine.from_pretrained(folder, categories=CATEGORIES).config.template == template


def test_the_command_line_finds_it_too(writing, capsys):
    folder = writing(get_template("markers", "e2e"))
    assert main(["predict", "--model", str(folder), "--text", "Bad.", "--max-new-tokens", "9"]) == 0
    assert '"text": "Bad."' in capsys.readouterr().out


def test_errors_show_what_the_model_wrote_or_what_is_missing(writing):
    own = replace(get_template("gas", "e2e"), layout="{aspect} = {polarity}")
    with pytest.raises(ValueError, match=r"no built-in one.*'pasta = positive; waiter = positive'"):
        Engine.from_pretrained(writing(own))
    with pytest.raises(ValueError, match=r"writes mvp for acos.*categories"):
        Engine.from_pretrained(writing(get_template("mvp", "acos")))


def test_a_named_template_that_the_model_does_not_write_gets_a_warning(writing):
    folder = writing(get_template("paraphrase", "aste"))
    with pytest.warns(UserWarning, match=r"'It is great because pasta is.*'\(\{aspect\}, "):
        Engine.from_pretrained(folder, template="gas", task="aste")
    with warnings.catch_warnings(action="error", category=UserWarning):
        Engine.from_pretrained(folder, template="paraphrase", task="aste")
