"""Fields and own polarity labels in data sets, and in stored predictions."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest

from absa_engine import Labels, Number, Prediction, SentimentTuple, read_dataset, read_predictions
from absa_engine.bulk.job import FileJob
from absa_engine.data.answers import as_answer, failed
from absa_engine.data.inputs import Inputs, open_inputs
from absa_engine.data.outputs import form_of
from absa_engine.schema import TASKS
from tests.cases import CASES
from tests.fields import STYLE, TEXT, VA, pair, shown

FIELDS = VA | {"Mood": Labels(["=1+1", "5", "so, so 100%", "null"]), "stars": Number(-2, 2)}
TUPLES = [
    SentimentTuple(
        "soup",
        None,
        "good",
        "mixed",
        extra={"valence": 7.25, "arousal": 1.0, "Mood": mood, "stars": stars},
    )
    for mood, stars in zip(FIELDS["Mood"].labels, (-2, 0, 1, 2), strict=True)
]
FOUND = Prediction(TEXT, TUPLES, TASKS["aste"], fields=FIELDS)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def store(answers, name, inputs=None):
    job = FileJob(inputs or Inputs.of([TEXT] * len(answers)), FIELDS)
    job.save(lambda _: [answers], Path(name), form_of(Path(name)), "", overwrite=True)
    return name


def read(name, content, **options):
    Path(name).write_text(content)
    return read_dataset(name, **options)


@pytest.mark.parametrize("name", ["p.jsonl", "p.csv", "p.tsv", "p.parquet", "p.csv.gz"])
def test_predictions_are_read_back_with_their_fields(name):
    error, found = read_predictions(store([failed("too long"), as_answer(FOUND)], name))
    assert (error.tuples, found) == ([], FOUND)
    assert error.fields == found.fields == FIELDS
    assert [type(value) for value in found.tuples[1].extra.values()] == [float, float, str, int]


def test_a_spreadsheet_has_a_column_for_each_field_and_runs_no_label():
    Path("in.csv").write_text(f'review,mood,valence\n"{TEXT}",fine,3\n')
    table = pd.read_csv(store([as_answer(FOUND)], "p.csv", open_inputs("in.csv")))
    assert (table["valence"][0], table["input_valence"][0]) == (7.25, 3)
    assert (table["Mood"][0], table["input_mood"][0]) == ("'=1+1", "fine")
    assert read_predictions("p.csv") == [FOUND]


def test_the_table_shows_fields(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    FileJob(Inputs.of([TEXT]), FIELDS).stream(
        lambda _: [[as_answer(FOUND)]], out := io.BytesIO(), "table"
    )
    header, _, _, second, *_ = out.getvalue().decode().strip().splitlines()
    assert header.split()[5:9] == list(FIELDS)
    assert second.split()[4:8] == ["7.25", "1.0", "5", "0"]


def test_an_edited_value_that_does_not_fit_is_an_error():
    path = Path(store([as_answer(FOUND)], "p.jsonl"))
    path.write_text(path.read_text().replace("7.25", "12"))
    with pytest.raises(
        ValueError, match=r"1: valence must be a number from 1\.00 to 9\.00, not 12"
    ):
        read_predictions(path)


@pytest.mark.parametrize("name", ["p.jsonl", "p.parquet"])
def test_predictions_serve_as_labels(name):
    found = Prediction(
        TEXT, [pair(valence=7.25, arousal=2.0, style="direct")], TASKS["aope"], fields=VA | STYLE
    )
    job = FileJob(Inputs.of([TEXT]), found.fields)
    job.save(lambda _: [[as_answer(found)]], Path(name), form_of(Path(name)), "", overwrite=True)
    [example] = read_dataset(name, fields=STYLE)
    assert (shown(example.tuples), example.fields) == (shown(found.tuples), found.fields)


def test_acosis_fifth_element_takes_its_name():
    [example] = read_dataset(CASES / "labelled/five_elements.txt", fields=STYLE)
    assert shown(example.tuples) == [
        ("laces", "frayed in a week", "negative", {"style": "indirect"})
    ]
    assert example.fields == STYLE


@pytest.mark.parametrize(
    ("key", "more", "task"), [("Triplet", {}, "aope"), ("Quadruplet", {"Category": "A#B"}, "aoc")]
)
def test_dimabsa_says_its_own_fields(key, more, task):
    labels = [
        {"Aspect": "soup", **more, "Opinion": "good", "VA": "7.12#6.00"},
        {"Aspect": "NULL", **more, "Opinion": "NULL", "VA": "5.00#5.00"},
    ]
    [example] = read("d.jsonl", json.dumps({"ID": "1", "Text": TEXT, key: labels}))
    assert (example.elements, example.fields) == (TASKS[task], VA)
    assert shown(example.tuples) == shown(
        [pair(valence=7.12, arousal=6), pair(None, None, valence=5, arousal=5)]
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.txt", f"{TEXT}####[['soup', '4', 'Direct', 7.5]]"),
        ("d.csv", f'text,aspect,polarity,Label,valence\n"{TEXT}",soup,4,Direct,"7,5"'),
        (
            "d.jsonl",
            json.dumps(
                {
                    "text": TEXT,
                    "labels": [
                        {"aspect": "soup", "polarity": 4, "label": "direct", "valence": 7.5}
                    ],
                }
            ),
        ),
    ],
)
def test_own_fields_and_polarities_in_any_form(name, content):
    fields = {"label": STYLE["style"], "valence": VA["valence"]}
    [example] = read(name, content, fields=fields, polarities=list("12345"))
    assert shown(example.tuples) == [("soup", None, "4", {"label": "direct", "valence": 7.5})]
    assert (example.elements, example.fields) == (TASKS["e2e"], fields)


def test_a_file_without_the_field_keeps_its_last_element():
    [example] = read("d.txt", f"{TEXT}####[['soup', 'positive', 'good']]", fields=STYLE)
    assert (shown(example.tuples), example.fields) == ([("soup", "good", "positive", {})], {})


def test_a_value_that_does_not_fit_names_its_line():
    lines = [f"{TEXT}####[['soup', 'good', {n}]]" for n in (2, 3, 11)]
    with pytest.raises(ValueError, match="line 3: stars must be a number from 1 to 5, not 11"):
        read("d.txt", "\n".join(lines), fields={"stars": Number(1, 5)})


def test_unknown_polarities_say_how_to_name_them():
    with pytest.raises(ValueError, match="--polarities"):
        read("d.csv", f'text,aspect,polarity\n"{TEXT}",soup,4')
