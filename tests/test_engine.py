import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, get_peft_model

from absa_engine import Engine, Hybrid, read_texts
from absa_engine.core.runner import Runner
from tests.builders import (
    CATEGORIES,
    TEXTS,
    engine_for,
    prompts_and_start,
    tiny_model,
    tokenizer,
    values,
)

SETTINGS = {"template": "mvp", "task": "acos", "categories": CATEGORIES}


@pytest.fixture(scope="module")
def default():
    return Engine.from_pretrained()


def answers(engine):
    return [one.token_ids for one in engine.extract(TEXTS, max_new_tokens=24)]


def test_default_model(default):
    [found] = default.extract(["The soup was great but the waiter was rude."])
    assert values(found.tuples) == [
        ("soup", "food quality", "great", "positive"),
        ("waiter", "service general", "rude", "negative"),
    ]
    assert [one.aspect_span for one in found.tuples] == [(4, 8), (27, 33)]
    assert all(0.5 < one.confidence <= 1 for one in found.tuples)


@pytest.mark.parametrize("constraint", ["spans", "none"])
def test_default_model_maps_terms_back_to_the_users_text(default, constraint):
    text = "  The Crème-Brûlée was\tDELICIOUS!"
    [found] = default.extract(text, constraint=constraint)[0].tuples
    assert (found.aspect, found.opinion) == ("Crème-Brûlée", "DELICIOUS")
    assert text[slice(*found.aspect_span)] == found.aspect


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("quoted.txt", "cold rude superb noisy lovely stale fair stunning tough bitter"),
        ("lower_case_lines.csv", "cold soup rude lovely"),
        ("numbered_list.txt", "cold rude"),
        ("non_answers.txt", ""),
    ],
)
def test_default_model_on_reviews_as_people_type_them(default, name, expected):
    found = default.extract(read_texts(Path(__file__).parent / "cases/reviews" / name))
    assert " ".join(t.opinion or t.aspect for review in found for t in review.tuples) == expected


def test_default_model_keeps_a_doubtful_opinion(default):
    [found] = default.extract("I would not send my worst enemy to eat the fish here.")[0].tuples
    assert found.confidence < default.config.min_confidence


def test_blank_and_repeated_texts(default):
    texts = ["", "   ", "Good soup", "Good soup"]
    found = default.extract(iter(texts))
    assert [one.text for one in found] == texts
    assert [one.tuples for one in found] == [[], [], *[default.extract("Good soup")[0].tuples] * 2]
    assert found[2].tuples[0].aspect == "soup"
    assert found[2].tuples is not found[3].tuples
    assert default.extract([]) == []


def test_concurrent_calls_get_the_same_answers(default):
    expected = answers(default)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(answers, [default] * 3)) == [expected] * 3


def test_usable_after_an_interrupt(default, monkeypatch):
    expected = answers(default)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Runner, "step", interrupt)
        with pytest.raises(KeyboardInterrupt):
            default.extract(TEXTS, strategy=Hybrid())
    assert answers(default) == expected


def test_live_weights_are_followed_and_left_alone():
    config = LoraConfig(target_modules="all-linear", lora_dropout=0.5, use_dora=True)
    model = get_peft_model(tiny_model("t5"), config).train()
    engine = engine_for(model)
    before = answers(engine)
    for weight in model.parameters():
        weight.data.add_(0.2 * torch.randn_like(weight))
    weights = {name: weight.clone() for name, weight in model.state_dict().items()}
    random_state = torch.get_rng_state()
    with torch.autocast("cpu"):
        after = answers(engine)
    assert all(module.training for module in model.modules())
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(torch.equal(weights[name], weight) for name, weight in model.state_dict().items())
    assert before != after == answers(engine_for(model.eval()))


@pytest.mark.parametrize("adapter", [False, True])
@pytest.mark.parametrize("family", ["flan-t5", "mt5", "llama", "gpt2"])
def test_from_pretrained_equals_the_live_model(family, adapter, tmp_path):
    model = tiny_model(family)
    model.save_pretrained(folder := tmp_path / "base")
    tokenizer("t5" if "t5" in family else "smollm2").save_pretrained(folder)
    if adapter:
        model.name_or_path = str(folder)
        config = LoraConfig(target_modules="all-linear", init_lora_weights=False)
        model = get_peft_model(model, config)
        model.save_pretrained(folder := tmp_path / "adapter")
    (folder / "absa_engine.json").write_text(json.dumps({"version": 1} | SETTINGS))
    random_state = torch.get_rng_state()
    loaded = Engine.from_pretrained(folder, device="cpu")
    assert torch.equal(torch.get_rng_state(), random_state)
    assert answers(loaded) == answers(engine_for(model, template="mvp"))


def test_an_adapter_with_added_tokens(tmp_path):
    model, grown = tiny_model("llama"), deepcopy(tokenizer("smollm2"))
    model.save_pretrained(tmp_path / "base")
    model.name_or_path = str(tmp_path / "base")
    grown.add_tokens(["[SSEP]"])
    model.resize_token_embeddings(len(grown), mean_resizing=False)
    model = get_peft_model(model, LoraConfig(target_modules="all-linear"))
    model.save_pretrained(tmp_path / "adapter", save_embedding_layers=True)
    grown.save_pretrained(tmp_path / "adapter")
    loaded = Engine.from_pretrained(tmp_path / "adapter", device="cpu", **SETTINGS)
    assert answers(loaded) == answers(Engine(model, grown, **SETTINGS))


def test_an_incomplete_checkpoint_is_refused(tmp_path):
    model = tiny_model("llama")
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="has no tokenizer"):
        Engine.from_pretrained(tmp_path, **SETTINGS)
    tokenizer("smollm2").save_pretrained(tmp_path)
    del model.model.norm
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"lacks 1 weights, such as model\.norm"):
        Engine.from_pretrained(tmp_path, **SETTINGS)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ValueError, match="Cannot load the weights"):
        Engine.from_pretrained(tmp_path, **SETTINGS)


def test_a_text_of_invisible_characters_is_blank():
    [found] = engine_for(tiny_model("t5"), task="aste").extract("\u200b \ufeff")
    assert (found.tuples, found.truncated) == ([], False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"template": "nope"}, "Unknown template 'nope'. Choose one of: mvp"),
        ({"task": "nope"}, "Unknown task"),
        ({"categories": []}, "category list is empty"),
        ({"categories": "food"}, "list of names"),
        ({"categories": ["FOOD#QUALITY", "food quality"]}, "2 spellings"),
        ({"normalisation": ["upper"]}, "normalisation must be"),
        ({"model": "./no/such/folder"}, "Cannot find the model"),
        ({"model": "google-t5/t5-small"}, "template and the task"),
        ({"quantize": "int3"}, "Unknown quantize"),
        ({"views": ["AC"]}, "once each"),
        ({"dtype": "int4"}, "Unknown dtype"),
        ({"device": "abacus"}, "Cannot use the device"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        Engine.from_pretrained(**settings)


@pytest.mark.parametrize("content", ['{"version": 3}', "[1", '{"version": 1, "templat": "mvp"}'])
def test_bad_config_file(content, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "absa_engine.json").write_text(content)
    with pytest.raises(ValueError, match=r"absa_engine\.json"):
        Engine.from_pretrained(tmp_path, **SETTINGS)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (3, {}, "Text 1 is a int"),
        ("\ud800", {}, "Text 1 is not valid Unicode"),
        ("a" * 20_001, {"split": False}, "Text 1 has 20001 characters"),
        ("a " * 5000, {"split": False}, "makes a prompt of"),
        ("ok", {"constraint": "nope"}, "Unknown constraint"),
        ("ok", {"strategy": "hybrid"}, "strategy must be"),
        ("ok", {"batch_size": 0}, "batch_size"),
        ("ok", {"min_confidence": 50}, "min_confidence"),
    ],
    ids=range(8),
)
def test_bad_calls(default, text, options, message):
    with pytest.raises(ValueError, match=message):
        default.extract(["fine", text], **options)


def test_the_context_length_limits_the_answer():
    engine = engine_for(tiny_model("llama", max_position_embeddings=16))
    [found] = engine.extract("Bad.")
    assert found.truncated
    assert len(found.token_ids) + len(prompts_and_start(engine, ["Bad."])[0][0]) == 16


def test_heavy_libraries_are_imported_only_when_used():
    code = (
        "import sys, absa_engine.cli.main; assert 'torch' not in sys.modules;"
        "from absa_engine import Engine;"
        "assert not {'bitsandbytes', 'peft', 'absa_engine.kernels.triton_select'} & {*sys.modules}"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
