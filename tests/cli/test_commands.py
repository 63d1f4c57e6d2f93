import json
import shutil
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from absa_engine import Engine, get_template
from absa_engine.calibration import ENTROPIES
from absa_engine.cli.main import main
from absa_engine.models.checkpoint import DEFAULT_MODEL
from tests.test_hosted import reply_line

LABELLED = (
    "The soup was great.####[['soup', 'FOOD#QUALITY', 'positive', 'great']]\n"
    "The waiter was rude.####[['waiter', 'SERVICE#GENERAL', 'positive', 'rude']]\n"
)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("gold.txt").write_text(LABELLED)
    Path("blank.txt").write_text("\n \n")


@pytest.mark.full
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
        "confidence": pytest.approx(0.95, abs=0.05),
    }


def test_predict_a_file_with_the_callers_categories(capsys):
    Path("in.txt").write_text("The soup was great.\n\nRude waiter.\n")
    Path("names.txt").write_text("FOOD#QUALITY \n\nSERVICE#GENERAL\n")
    command = ["predict", "in.txt", "--categories", "names.txt", "--output", "out.jsonl"]
    assert main([*command, "--strategy", "hybrid", "--span", "element"]) == 0
    assert "3/3" in capsys.readouterr().err
    records = map(json.loads, Path("out.jsonl").read_text().splitlines())
    categories = [[one["category"] for one in record["tuples"]] for record in records]
    assert categories == [["FOOD#QUALITY"], [], ["SERVICE#GENERAL"]]


def test_evaluate(capsys):
    assert main(["evaluate", "gold.txt", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["precision"], figures["recall"], figures["f1"]) == (50, 50, 50)
    assert main(["evaluate", "gold.txt"]) == 0
    assert "f1         50.00" in capsys.readouterr().out


@pytest.mark.full
def test_calibrate_stores_thresholds_that_later_calls_use(capsys):
    shutil.copytree(DEFAULT_MODEL, "mine")
    doubtful = "The soup was great and the menu has changed a bit."
    Path("dev.txt").write_text(f"{doubtful}####[['soup', 'FOOD#QUALITY', 'positive', 'great']]")
    assert main(["calibrate", "dev.txt", "--model", "mine"]) == 0
    assert "F1 100.00, from 66.67" in capsys.readouterr().out
    engine = Engine.from_pretrained("mine")
    assert engine.config.entropy_threshold in ENTROPIES
    assert len(engine.extract(doubtful)[0].tuples) == 1
    assert len(engine.extract(doubtful, min_confidence=0)[0].tuples) == 2
    before = Engine.from_pretrained().config
    thresholds = {name: getattr(before, name) for name in ("min_confidence", "entropy_threshold")}
    assert engine.config != before == replace(engine.config, **thresholds)


@pytest.mark.full
def test_a_template_from_a_file(capsys):
    Path("own.json").write_text(json.dumps(asdict(get_template("mvp", "acos", "OACS"))))
    outputs = []
    for flags in ("--template own.json", "--template mvp --task acos --order OACS", ""):
        assert main(["predict", "--text", "Great soup.", *flags.split()]) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1] != outputs[2]


def test_hosted_round_trip(capsys):
    Path("names.txt").write_text("FOOD#QUALITY\nSERVICE#GENERAL\n")
    Path("say.txt").write_text("Use {categories}.\n")
    settings = ["gold.txt", "--task", "acos", "--categories", "names.txt"]
    few_shot = ["--instruction", "say.txt", "--examples", "gold.txt", "--shots", "1"]
    assert main(["predict", *settings, *few_shot, "--openai-batch", "gpt-4o-mini"]) == 0
    first, _ = map(json.loads, capsys.readouterr().out.splitlines())
    prompt = first["body"]["messages"][0]["content"]
    assert prompt.startswith('Use "food quality", "service general".')
    assert prompt.count("Review:") == 2
    reply = reply_line(first, '[("soup", "food quality", "great", "positive")]')
    Path("replies.jsonl").write_text(reply)
    assert main(["evaluate", *settings, "--replies", "replies.jsonl", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (figures["precision"], figures["recall"], figures["unreadable"]) == (100, 50, 1)


@pytest.mark.full
def test_strategy_table(capsys):
    command = "bench gold.txt --strategies --first 1 --runs 2 --one-at-a-time --no-memory --json"
    assert main(command.split()) == 0
    rows = {row["strategy"]: row for row in json.loads(capsys.readouterr().out)["rows"]}
    assert (rows["Greedy"]["f1"], rows["Hybrid, structural"]["f1_gain_interval"]) == (100, [0, 0])
    assert {len(row["runs"]) for row in rows.values()} == {2}
    untrained = [name for name, row in rows.items() if row["note"]]
    assert untrained == ["SCRAP, 20 samples", "Hybrid as published"]


@pytest.mark.full
def test_bench_reports_both_engines(capsys):
    assert main(["bench", "gold.txt", "--runs", "2", "--batch-size", "2", "--json"]) == 0
    ours, theirs = json.loads(capsys.readouterr().out)["rows"]
    assert (ours["strategy"], theirs["strategy"]) == ("absa-engine", "model.generate")
    assert ours["f1"] == theirs["f1"] == 50
    assert ours["tokens_kept"] == theirs["tokens_kept"] > 0
    assert len(theirs["runs"]) == len(theirs["ratio_interval"]) == 2
    assert min(ours["peak_memory_mb"], theirs["peak_memory_mb"]) > 200


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict --text x --template nope", "Unknown template"),
        ("predict --text x --model ./missing", "Cannot find the model"),
        ("predict --text x --categories blank.txt", "category list is empty"),
        ("predict --text x --threshold 1", "not a setting of --strategy greedy"),
        ("calibrate gold.txt", "writable folder"),
        ("predict --text x --openai-batch m --task e2e --seed 1", "hosted model"),
        ("predict --text x --order AOCS", "need --template"),
        ("predict --text x --output gold.txt", "--overwrite"),
        ("predict --text x --output nowhere/out.jsonl", "folder that exists"),
        ("predict gold.txt --text x", "a file or --text"),
        ("predict gold.txt --output gold.txt --overwrite", "is the input"),
        ("predict gold.txt --output out.xlsx", "out.csv"),
        ("profile gold.txt --html gold.txt", "--overwrite"),
        ("evaluate missing.txt", "missing.txt"),
        ("bench gold.txt --template nope", "Unknown template"),
        ("bench gold.txt --compare greedy --threshold 1", "write it in --compare"),
        ("bench gold.txt --strategies --strategy beam", "Use --compare"),
        ("bench gold.txt --runs 2 --seconds 5", "either a number of runs"),
        ("bench gold.txt --one-at-a-time --call-size 4", "either --one-at-a-time"),
        ("bench gold.txt --plot out.md", "must end with one of .png"),
        ("bench gold.txt --output gold.txt --overwrite", "is the input"),
    ],
)
def test_a_mistake_gives_one_line(command, message, capsys):
    assert main(command.split()) == 2
    output = capsys.readouterr()
    [line] = output.err.splitlines()
    assert message in line
    assert not output.out
    assert Path("gold.txt").read_text() == LABELLED
