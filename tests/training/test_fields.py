"""A task with fields of its own, from a labelled file through `train` to its score."""

import json
from pathlib import Path

import pytest

from absa_engine import Engine, Example, SentimentTuple, get_template, read_predictions, train
from absa_engine.cli.main import main
from absa_engine.schema import TASKS
from absa_engine.training import corpus
from tests.builders import tiny_model, tokenizer
from tests.fields import STYLE, TEXT, VA, pair

ROWS = [
    ("Great soup.", "soup", "Great", "7.50#6.25"),
    ("Rude waiter.", "waiter", "Rude", "2.00#8.00"),
]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trained(file, copies, *flags):
    tiny_model("llama", vocab_size=600, hidden_size=64, initializer_range=0.05).save_pretrained(
        "base"
    )
    tokenizer("byte-fallback").save_pretrained("base")
    command = ["train", *[file] * copies, "--dev", file, "--model", "base", "--output", "out"]
    command += ["--learning-rate", "0.005", "--epochs", "3", "--batch-size", "4", "--no-calibrate"]
    assert main([*command, "--device", "cpu", *flags]) == 0
    return Engine.from_pretrained("out").config.template


def figures(capsys, *command):
    capsys.readouterr()
    assert main([*command, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_dimabsa_needs_no_option(capsys):
    records = (
        {"ID": a, "Text": text, "Triplet": [{"Aspect": a, "Opinion": o, "VA": va}]}
        for text, a, o, va in ROWS
    )
    Path("dim.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert trained("dim.jsonl", 150) == get_template("mvp", "aope", fields=VA)
    for name in ("p.csv", "p.parquet"):
        assert main(["predict", "dim.jsonl", "--model", "out", "--output", name]) == 0
        assert read_predictions(name)[0].tuples[0].extra == {"valence": 7.5, "arousal": 6.25}
    Path("p.csv").write_text(Path("p.csv").read_text("utf-8").replace("7.5,", "5.5,"), "utf-8")
    found = figures(capsys, "evaluate", "dim.jsonl", "--predictions", "p.csv", "--details")
    assert (found["f1"], found["arousal_rmse"]) == (100, 0)
    assert found["continuous_f1"] == pytest.approx(100 - 100 / 128**0.5)
    test = figures(capsys, "compare", "dim.jsonl", "p.csv", "p.parquet")
    assert (test["first"], test["second"]) == (found["continuous_f1"], 100)


def test_a_fifth_element_with_stars_and_a_system_prompt(capsys):
    Path("five.txt").write_text(
        "Great soup.####[['soup', 'food', '5', 'Great', 'direct']]\n"
        "Cold tea.####[['tea', 'drinks', '2', 'Cold', 'indirect']]\n"
    )
    Path("system.txt").write_text("Rate.")
    own = ["--field", "style=direct,indirect", "--polarities", "1,2,3,4,5"]
    template = trained("five.txt", 150, *own, "--system", "system.txt")
    assert template == get_template(
        "mvp", "acos", fields=STYLE, polarities=list("12345"), system="Rate."
    )
    found = figures(capsys, "evaluate", "five.txt", "--model", "out", "--details")
    assert (found["f1"], found["elements"][-1], len(found["by_style"])) == (100, "style", 2)
    assert main(["predict", "five.txt", "--model", "out", "--output", "p.tsv"]) == 0
    assert figures(capsys, "evaluate", "five.txt", "--predictions", "p.tsv", *own)["f1"] == 100


def test_a_named_field_that_the_labels_lack_is_an_error(capsys):
    Path("d.txt").write_text(f"{TEXT}####[['soup', 'positive']]")
    assert main(["train", "d.txt", "--output", "out", "--field", "style=a,b"]) == 2
    assert "no field 'style'" in capsys.readouterr().err


def test_a_value_out_of_bounds_is_refused_before_the_model_loads():
    examples = [Example(TEXT, [pair(valence=0, arousal=5)], TASKS["aope"])]
    with pytest.raises(ValueError, match=r"a label of 'good soup.*valence must be a number"):
        train(
            examples,
            "out",
            dev=examples,
            template=get_template("mvp", "aope", fields=VA),
            model="-",
        )


def test_a_fifth_element_is_not_left_out_in_silence():
    label = SentimentTuple("soup", polarity="positive", extra={"element_5": "direct"})
    examples = [Example(TEXT, [label], TASKS["e2e"])]
    with pytest.warns(UserWarning, match="'element_5', which the template does not write"):
        corpus.config_for(examples, examples, "mvp", None, None, (), 1, None)
