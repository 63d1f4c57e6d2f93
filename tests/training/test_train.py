import json
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import Trainer

from absa_engine import Engine, Example, MultiView, score, train
from absa_engine.cli.main import main
from absa_engine.grammar.prompts import Conventions
from absa_engine.training import corpus
from absa_engine.training.features import features
from absa_engine.training.recipes import RECIPES
from tests.builders import grammar, quad, tiny_model, tokenizer
from tests.training.corpus import EXAMPLES, write

TEXTS = [example.text for example in EXAMPLES]
QUICK = {"dev": EXAMPLES[:2], "device": "cpu", "calibrate": False}
FAMILY_OF = {"default": "t5", "mt5": "mt5", "mbart": "mbart", "llama-qlora": "llama"}


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_recipe_trains_reloads_and_decodes(recipe, base, tmp_path):
    quantize = "nf4" if RECIPES[recipe].method == "qlora" else None
    if quantize:
        pytest.importorskip("bitsandbytes")
    model = base(FAMILY_OF.get(recipe, "llama"))
    done = train(
        EXAMPLES, tmp_path, recipe=recipe, model=model, epochs=3, language="en", dropout=0, **QUICK
    )
    assert done.epochs[-1].dev_loss < done.epochs[0].dev_loss
    assert (tmp_path / "adapter_config.json").exists() == (RECIPES[recipe].method != "full")
    assert not (tmp_path / "checkpoints").exists()
    engine = Engine.from_pretrained(tmp_path, quantize=quantize)
    assert engine.config == done.config
    assert engine.config.allow_empty
    assert all(one.token_ids for one in engine.extract(TEXTS, language="en", max_new_tokens=9))


def test_a_model_learns_every_view_and_the_empty_answer(tmp_path):
    small, tmp_path = tmp_path / "base", tmp_path / "out"
    tiny_model("llama", vocab_size=600, hidden_size=64, initializer_range=0.05).save_pretrained(
        small
    )
    tokenizer("byte-fallback").save_pretrained(small)
    settings = {"learning_rate": 0.005, "epochs": 4, "batch_size": 20, "task": "e2e"}
    settings |= {"dev": EXAMPLES, "select_by": "last"}
    done = train(EXAMPLES * 300, tmp_path, model=str(small), views=2, **QUICK | settings)
    assert done.best.dev_f1 == 100
    engine = Engine.from_pretrained(tmp_path)
    found = engine.extract(TEXTS, strategy=MultiView(2, votes=2))
    assert score(found, EXAMPLES).f1 == 100
    assert found[-1].tuples == []


def test_the_loss_falls_on_the_normalised_answer_only():
    own = grammar("smollm2", "tree", normalisation=["lowercase"])
    [row] = features(EXAMPLES[1:2], own, Conventions(), None, None)
    decode = own.vocabulary.tokenizer.decode
    taught = decode([token for token in row["labels"] if token != -100])
    assert taught == " (waiter, Service General, [rude, Negative])<|im_end|>"
    assert decode(row["input_ids"]) == "Review: rude waiter.\nOpinions:" + taught


def test_the_split_is_nine_to_one_and_keeps_copies_together():
    training, dev = corpus.split_off_dev([Example(f"Text {n % 100}") for n in range(200)])
    assert (len(training), len(dev)) == (180, 20)
    assert not {one.text for one in training} & {one.text for one in dev}


def test_a_model_of_whole_reviews_is_not_split():
    reviews = [replace(one, text=f"We came at six. {one.text}") for one in EXAMPLES]
    for examples, split in [(EXAMPLES + reviews[:1], True), (reviews + EXAMPLES, False)]:
        assert corpus.config_for(examples, [], "mvp", None, None, (), 1, None).split == split


@pytest.mark.parametrize(("tuples", "skips"), [([], True), ([quad(None, None)], False)])
def test_non_answers_are_decoded_if_the_data_finds_opinions_in_them(tuples, skips):
    examples = [*EXAMPLES, Example("None", tuples)]
    assert corpus.config_for(examples, [], "mvp", None, None, (), 1, None).skip_non_answers == skips


def test_a_conflict_label_does_not_teach_the_empty_answer():
    conflict = Example("Good and bad soup.", [quad("soup", polarity="conflict")])
    assert corpus.teachable([conflict, *EXAMPLES], grammar("t5").template) == EXAMPLES


def test_a_killed_run_resumes_to_the_same_weights(base, tmp_path, monkeypatch):
    settings = QUICK | {"model": base("t5"), "epochs": 3, "batch_size": 2, "select_by": "last"}
    whole = train(EXAMPLES, tmp_path / "whole", **settings)
    save, steps = Trainer._save_rng_state, []

    def die_in_the_second_save(trainer, folder):
        steps.append(trainer.state.global_step)
        if len(steps) == 2:
            raise KeyboardInterrupt
        save(trainer, folder)

    monkeypatch.setattr(Trainer, "_save_rng_state", die_in_the_second_save)
    with pytest.raises(KeyboardInterrupt):
        train(EXAMPLES, tmp_path / "killed", **settings)
    with pytest.raises(ValueError, match="another learning_rate"):
        train(EXAMPLES, tmp_path / "killed", learning_rate=0.1, **settings)
    with pytest.raises(ValueError, match="another data"):
        train(EXAMPLES[::-1], tmp_path / "killed", **settings)
    stored = json.loads((path := tmp_path / "killed/checkpoints/settings.json").read_text())
    for name in ("calibrated_for", "min_empty_confidence", "split", "skip_non_answers"):
        del stored[name]  # 0.2.0 does not write them
    path.write_text(json.dumps(stored))
    resumed = train(EXAMPLES, tmp_path / "killed", **settings)
    assert steps == [3, 6, 6, 9]
    assert [one.loss for one in resumed.epochs] == [one.loss for one in whole.epochs]
    one, other = (load_file(run.folder / "model.safetensors") for run in (whole, resumed))
    assert all(torch.equal(one[name], other[name]) for name in one)


@pytest.mark.parametrize(("metric", "kept"), [("f1", 2), ("loss", 3)])
def test_the_best_epoch_is_the_one_saved(metric, kept, base, tmp_path, monkeypatch):
    scores = iter([10.0, 30.0, 20.0])
    figures = property(lambda _: {"f1": next(scores, 0.0)})
    monkeypatch.setattr("absa_engine.metrics.Score.figures", figures)
    settings = QUICK | {"model": base("t5"), "schedule": "constant", "dropout": 0}
    done = train(EXAMPLES, tmp_path / "a", epochs=3, select_by=metric, **settings)
    short = train(EXAMPLES, tmp_path / "b", epochs=kept, select_by="last", **settings)
    assert done.best.number == kept
    one, other = (load_file(run.folder / "model.safetensors") for run in (done, short))
    assert all(torch.equal(one[name], other[name]) for name in one)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "half"}, "method must be one of"),
        ({"learning_rate": 0}, "learning_rate must be above 0"),
        ({"epoch": 1}, "no setting 'epoch'"),
        ({"recipe": "bert"}, "Unknown recipe"),
        ({"template": "tree", "views": 2}, "markers that show the order"),
        ({"categories": ["food quality"]}, "has the category"),
        ({"dev": [replace(EXAMPLES[0], elements=("aspect", "polarity"))], "task": "acos"}, "needs"),
        ({"dev": []}, "must each hold"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(settings, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(EXAMPLES, tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_the_command_makes_a_folder_that_needs_nothing_else(base, tmp_path, capsys):
    data, folder = write(tmp_path / "train.txt"), str(tmp_path / "out")
    command = ["train", data, "--model", base("t5"), "--method", "lora", "--epochs", "1"]
    assert main([*command, "--task", "tasd", "--template", "gas", "--output", folder]) == 0
    stored = json.loads((tmp_path / "out" / "absa_engine.json").read_text())
    assert stored["version"] == 2
    assert stored["entropy_threshold"] is not None
    assert main(["predict", "--model", folder, "--text", "Bad.", "--max-new-tokens", "9"]) == 0
    assert main([*command, "--output", folder]) == 2
    assert main([*command, "--output", str(tmp_path)]) == 2
    assert main([*command, "--output", str(tmp_path / "next"), "--model", folder]) == 2
    errors = capsys.readouterr().err
    assert all(cause in errors for cause in ("already holds", "not empty", "is an adapter"))


def test_the_cross_lingual_experiment(base, tmp_path, capsys):
    write(tmp_path / "en" / "train.txt")
    for language in ("en", "fr"):
        write(tmp_path / language / "test.txt", EXAMPLES[:2])
    for file in tmp_path.glob("??/*.txt"):
        file.write_text(file.read_text(), encoding="utf-16-le")
    command = ["cross-lingual", str(tmp_path), "--output", str(tmp_path / "runs"), "--seeds", "2"]
    command += ["--tasks", "e2e", "--model", base("mt5"), "--epochs", "1"]
    command += ["--encoding", "utf-16-le"]
    assert main([*command, "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [(row["language"], row["constraint"]) for row in rows] == [
        (language, name) for language in ("en", "fr") for name in ("none", "tokens", "spans")
    ]
    assert all(row["interval"] is not None and row["seconds_per_epoch"] > 0 for row in rows)
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == rows  # even the times: nothing ran again
    assert main(command) == 0
    assert "±" in capsys.readouterr().out
    assert main([*command, "--epochs", "2"]) == 2


@pytest.mark.parametrize(
    "name", ["seq2seq_trainer", "sft_trainer", "grpo_trainer", "lightning_module", "plain_loop"]
)
@pytest.mark.filterwarnings("error:The model's own generate")
def test_the_examples_run(name, base, tmp_path, monkeypatch, capsys, lane_counts):
    folder, data = Path(__file__).parents[2] / "examples", write(tmp_path / "a.txt", EXAMPLES[:2])
    model = base("llama" if name in ("sft_trainer", "grpo_trainer") else "t5")
    options = ["--model", model, "--output", str(tmp_path / "out"), "--epochs", "1"]
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "argv", [name, data, data, *options])
    runpy.run_path(str(folder / f"{name}.py"))
    assert "F1 " in capsys.readouterr().out
    assert lane_counts  # so the engine ran, and not the model's own generate
