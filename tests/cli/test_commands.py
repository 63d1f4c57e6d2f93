import json
import subprocess
import sys
from pathlib import Path

import pytest

from absa_engine.cli.main import main

LABELLED = (
    "The soup was great.####[['soup', 'FOOD#QUALITY', 'positive', 'great']]\n"
    "The waiter was rude.####[['waiter', 'SERVICE#GENERAL', 'positive', 'rude']]\n"
)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("gold.txt").write_text(LABELLED)
    Path("blank.txt").write_text("\n \n")


def test_the_installed_command_predicts_with_no_other_argument():
    command = Path(sys.executable).with_name("absa-engine")
    text = "The soup was great but the waiter was rude."
    done = subprocess.run([command, "predict", "--text", text], capture_output=True, check=True)
    record = json.loads(done.stdout)
    assert record["text"] == text
    assert record["tuples"][0] == {
        "aspect": "soup",
        "category": "food quality",
        "opinion": "great",
        "polarity": "positive",
        "aspect_span": [4, 8],
        "opinion_span": [13, 18],
        "confidence": pytest.approx(0.96, abs=0.02),
    }


def test_predict_a_file_with_the_callers_categories(capsys):
    Path("in.txt").write_text("The soup was great.\n\nRude waiter.\n")
    Path("names.txt").write_text("FOOD#QUALITY \n\nSERVICE#GENERAL\n")
    command = ["predict", "in.txt", "--categories", "names.txt", "--output", "out.jsonl"]
    assert main([*command, "--strategy", "hybrid", "--span", "element"]) == 0
    assert "2/2" in capsys.readouterr().err
    records = map(json.loads, Path("out.jsonl").read_text().splitlines())
    categories = [[one["category"] for one in record["tuples"]] for record in records]
    assert categories == [["FOOD#QUALITY"], [], ["SERVICE#GENERAL"]]


def test_evaluate(capsys):
    assert main(["evaluate", "gold.txt", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["precision"], figures["recall"], figures["f1"]) == (50, 50, 50)
    assert main(["evaluate", "gold.txt"]) == 0
    assert "f1         50.00" in capsys.readouterr().out


def test_bench_reports_both_engines(capsys):
    assert main(["bench", "gold.txt", "--runs", "2", "--batch-size", "2", "--json"]) == 0
    ours, theirs = json.loads(capsys.readouterr().out)
    assert (ours["name"], theirs["name"]) == ("absa-engine", "model.generate")
    assert ours["f1"] == theirs["f1"] == 50
    assert ours["tokens"] == theirs["tokens"] > 0
    assert len(ours["runs"]) == 2
    assert ours["peak_memory_mb"] > 200


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict --text x --template nope", "Unknown template"),
        ("predict --text x --model ./missing", "Cannot find the model"),
        ("predict --text x --categories blank.txt", "category list is empty"),
        ("predict --text x --threshold 1", "needs --strategy hybrid"),
        ("predict --text x --output gold.txt", "--overwrite"),
        ("predict --text x --output nowhere/out.jsonl", "folder that exists"),
        ("predict", "a file or --text"),
        ("evaluate missing.txt", "missing.txt"),
        ("bench gold.txt --template nope", "Unknown template"),
    ],
)
def test_a_mistake_gives_one_line(command, message, capsys):
    assert main(command.split()) == 2
    output = capsys.readouterr()
    [line] = output.err.splitlines()
    assert message in line
    assert not output.out
    assert Path("gold.txt").read_text() == LABELLED
