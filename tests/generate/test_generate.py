from copy import deepcopy
from datetime import datetime
from types import SimpleNamespace

import pytest
import torch
from transformers import GenerationConfig
from transformers.utils import chat_template_utils

from absa_engine import Consensus, Hybrid, MultiView, Sample, SelfConsistency, get_template
from absa_engine.core.loop import Loop
from tests import builders
from tests.builders import TEXTS, engine_for, inputs_for, quad, tiny_model
from tests.scripted import scripted_engine

FREE = {"constraint": "none"}


def answers(engine, ids, inputs):
    """Each row's new tokens, up to its end token."""
    causal, ends = engine.runtime.conventions.start_token is None, engine.runtime.grammar.vocabulary
    rows = ids[:, inputs["input_ids"].shape[1] if causal else 1 :].tolist()
    return [
        tuple(row[: next((i + 1 for i, t in enumerate(row) if t in ends.end_tokens), None)])
        for row in rows
    ]


@pytest.mark.parametrize("family", ["t5", "bart", "llama", "gpt2"])
@pytest.mark.parametrize(
    "options",
    [
        {"max_new_tokens": 7},
        {"max_length": 90},
        {"max_new_tokens": 6, "num_beams": 3, "num_return_sequences": 2},
        {"max_new_tokens": 5, "forced_eos_token_id": 7, "pad_token_id": 5},
        {"generation_config": GenerationConfig(max_new_tokens=4, num_beams=2)},
    ],
    ids=str,
)
def test_unconstrained_equals_model_generate(family, options):
    engine = engine_for(model := tiny_model(family))
    inputs = inputs_for(engine, TEXTS[1:4])
    expected = model.generate(**inputs, **options)
    assert engine.generate(**inputs, **options, **FREE).tolist() == expected.tolist()
    through = model.generate(**inputs, **options, **FREE, custom_generate=engine.custom_generate)
    assert through.tolist() == expected.tolist()


def test_forced_start_tokens_count_as_new_tokens():
    engine = engine_for(model := tiny_model("bart"))
    inputs, options = inputs_for(engine, TEXTS[:2]), {"forced_bos_token_id": 0, "max_new_tokens": 5}
    assert torch.equal(
        engine.generate(**inputs, **options, **FREE), model.generate(**inputs, **options)
    )


@pytest.mark.parametrize("family", ["t5", "llama"])
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("masked", [True, False])
def test_equals_extract_on_either_padding_side(family, side, masked):
    engine = engine_for(tiny_model(family))
    texts = [*TEXTS, "The {chef} and the jalapeño <3", "Борщ 😋 и 寿司", "Fine.\nOpinions: [A] [O]"]
    inputs = inputs_for(engine, texts, side)
    mask = inputs["attention_mask"] if masked else None
    ids = engine.generate(inputs["input_ids"], attention_mask=mask, max_new_tokens=30)
    expected = [one.token_ids for one in engine.extract(texts, split=False, max_new_tokens=30)]
    assert answers(engine, ids, inputs) == expected
    if family == "llama":
        assert torch.equal(ids[:, : inputs["input_ids"].shape[1]], inputs["input_ids"])


@pytest.mark.parametrize("name", ["t5", "smollm2", "bart", "byte-fallback"])
@pytest.mark.parametrize("template", ["mvp", "markers", "tree", "otg", "llm"])
def test_finds_the_sentence_under_every_template(name, template):
    model = tiny_model("llama", vocab_size=51000)
    engine = builders.Engine(
        model, builders.tokenizer(name), template=template, task="e2e", categories=None
    )
    prompts, _ = builders.prompts_and_start(engine, texts := [*TEXTS[:3], ""])
    assert list(map(engine.runtime.frames.text, prompts)) == texts


def test_each_row_has_its_own_marker_order():
    engine = engine_for(tiny_model("t5"))
    prompts = ["Good soup [S] [C] [A] [O]", "Good soup [O] [A] [C] [S]"]
    inputs = engine.tokenizer(prompts, return_tensors="pt")
    for extra in ({}, {"texts": ["Good soup"] * 2}):
        ids = engine.generate(**inputs, max_new_tokens=9, **extra)
        written = engine.tokenizer.batch_decode(ids, skip_special_tokens=True)
        assert [text[:3] for text in written] == ["[S]", "[O]"]


def test_a_row_that_does_not_match_is_shown_and_texts_override():
    engine = engine_for(tiny_model("t5"))
    inputs = engine.tokenizer(["Bad. [A] [O] [C] [S]", "Cut short [A]"], padding=True)
    inputs = inputs.convert_to_tensors("pt")
    with pytest.raises(ValueError, match=r"Row 1 .*Cut short \[A\].*TEXT \[A\] \[O\]"):
        engine.generate(**inputs)
    ids = engine.generate(**inputs, texts=["Bad.", "Cut short"], max_new_tokens=5)
    assert engine.tokenizer.decode(ids[1], skip_special_tokens=True).startswith("[A]")
    with pytest.raises(ValueError, match="1 texts for 2 rows"):
        engine.generate(**inputs, texts=["Bad."])


def test_a_truncated_row_and_other_wording_without_a_constraint():
    engine = engine_for(model := tiny_model("t5"))
    prompts = list(map(engine.config.template.prompt_for, TEXTS[2:]))
    inputs = engine.tokenizer(prompts, padding=True, truncation=True, max_length=40)
    inputs = dict(inputs.convert_to_tensors("pt"), max_new_tokens=12)
    with pytest.warns(UserWarning, match="cut at 40 tokens"):
        rows = engine.generate(**inputs)
    assert all(text.startswith("[A]") for text in engine.tokenizer.batch_decode(rows[:, 1:]))
    inputs |= engine.tokenizer(["Say: Bad.", "Say"], padding=True, return_tensors="pt")
    assert torch.equal(engine.generate(**inputs, **FREE), model.generate(**inputs))


@pytest.mark.parametrize(
    "options",
    [
        {"num_beams": 2, "strategy": Hybrid()},
        {"max_new_tokes": 3},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_option_that_cannot_be_honoured_raises_by_name(options):
    engine = engine_for(model := tiny_model("t5"))
    inputs, name = inputs_for(engine, ["Bad."]), next(iter(options))
    with pytest.raises(ValueError, match=name):
        engine.generate(**inputs, **options)
    with pytest.raises(ValueError, match=name):
        model.generate(**inputs, **options, custom_generate=engine.custom_generate)


@pytest.mark.parametrize(
    "options",
    [
        {"num_return_sequences": 2},
        {"max_new_tokens": 0},
        {"max_length": 1},
    ],
)
def test_other_refusals(options):
    engine = engine_for(tiny_model("t5"))
    name = next(iter(options))
    with pytest.raises(ValueError, match=name):
        engine.generate(**inputs_for(engine, ["Bad."]), **options)


def test_a_models_own_bans_cannot_break_the_grammar():
    engine = engine_for(model := tiny_model("bart"))
    inputs = inputs_for(engine, TEXTS[:2])
    plain = engine.generate(**inputs, max_new_tokens=20, num_beams=2)
    model.generation_config.update(no_repeat_ngram_size=2, min_length=56, num_beams=2)
    with pytest.warns(UserWarning, match="min_length, no_repeat_ngram_size"):
        assert torch.equal(engine.generate(**inputs, max_new_tokens=20), plain)
    for options in ({}, {"no_repeat_ngram_size": 0, "min_length": 0}):
        options |= inputs | {"max_new_tokens": 60}
        assert torch.equal(engine.generate(**options, **FREE), model.generate(**options))


def test_mbart_answers_in_the_language_of_the_row():
    engine = engine_for(tiny_model("mbart"))
    tokenizer = deepcopy(engine.tokenizer)
    tokenizer.src_lang = "fr_XX"
    inputs = tokenizer(["Bon. [A] [O] [C] [S]"], return_tensors="pt")
    french, dutch = tokenizer.convert_tokens_to_ids(["fr_XX", "nl_XX"])
    assert engine.generate(**inputs, max_length=5)[0, :2].tolist() == [2, french]
    assert engine.generate(**inputs, max_length=5, forced_bos_token_id=dutch)[0, 1] == dutch


def test_sampling_draws_afresh_unless_seeded():
    engine = engine_for(tiny_model("llama"))
    inputs, state = inputs_for(engine, TEXTS[:1] * 2), torch.get_rng_state()

    def draw(**options):
        sampling = {"do_sample": True, "temperature": 5.0, "top_k": 0, "num_return_sequences": 2}
        ids = engine.generate(**inputs, **sampling, max_new_tokens=25, **options)
        return answers(engine, ids, inputs)

    assert len({*draw(), *draw()}) == 8
    assert draw(seed=1) == draw(seed=1) != draw(seed=2)
    [same] = engine.extract(TEXTS[:1], strategy=Sample(5.0), seed=1, max_new_tokens=25)
    assert draw(seed=1)[0] == same.token_ids
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("family", "beams", "kind"),
    [("t5", 1, "GenerateEncoderDecoderOutput"), ("llama", 2, "GenerateBeamDecoderOnlyOutput")],
)
def test_return_dict(family, beams, kind):
    engine = engine_for(tiny_model(family))
    options = inputs_for(engine, ["Bad."]) | {"max_new_tokens": 4, "num_beams": beams}
    output = engine.generate(**options, return_dict_in_generate=True)
    assert type(output).__name__ == kind
    assert torch.equal(output.sequences, engine.generate(**options))


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": SelfConsistency(200, votes=150)},
        {"strategy": Consensus(support=0.7)},
        {"strategy": MultiView(1), "min_confidence": 0.0},
        {"min_confidence": 0.7},
    ],
)
def test_the_tokens_spell_what_a_vote_or_a_filter_kept(options):
    soup, wine = quad("soup"), quad("wine")
    engine = scripted_engine({(soup, wine): 0.6, (soup,): 0.4}, family="t5")
    [kept] = engine.extract(["good soup , good wine"], **options)
    ids = engine.generate(**inputs_for(engine, [kept.text]), seed=0, **options)
    assert len(kept.tuples) == (2 if isinstance(options.get("strategy"), MultiView) else 1)
    written = engine.tokenizer.decode(ids[0], skip_special_tokens=True)
    assert written == engine.config.template.target_for(kept.tuples)


def test_whole_answers_without_a_limit_and_none_for_a_blank_text():
    engine = scripted_engine({(quad("soup"), quad("wine")): 1.0}, family="t5")
    ids = engine.generate(**inputs_for(engine, ["good soup , good wine", " "]))
    assert ids.shape[1] > 30
    assert ids[0, -1] == 1
    assert ids[1, :3].tolist() == [0, 1, 0]


def test_labels_must_show_an_answer_that_the_template_cannot():
    engine = engine_for(tiny_model("llama"), template=get_template("gas", "acos"))
    ids = torch.tensor([engine.tokenizer.encode("Bad soup.(soup, food quality, bad, negative)")])
    with pytest.raises(ValueError, match="where the gold answer begins"):
        engine.generate(ids, attention_mask=torch.ones_like(ids), labels=ids)


def test_custom_generate_refuses_another_model():
    engine = engine_for(tiny_model("t5"))
    with pytest.raises(ValueError, match="does not read this model"):
        tiny_model("t5").generate(
            **inputs_for(engine, ["Bad."]), custom_generate=engine.custom_generate
        )


@pytest.mark.parametrize(
    "options",
    [
        {"forced_bos_token_id": 0, "forced_eos_token_id": None},
        {"forced_bos_token_id": 0, "length_penalty": 2.0, "num_return_sequences": 2},
        {"forced_eos_token_id": 2},
        {"forced_bos_token_id": 0, "decoder_input_ids": torch.tensor([[2, 0]] * 24)},
    ],
    ids=["start", "both", "end", "given start"],
)
def test_beams_with_forced_tokens_equal_model_generate(options):
    engine = engine_for(model := tiny_model("bart"))
    # With a few likely tokens, the end among them, beams of different lengths compete.
    model.lm_head.weight.data /= 9
    model.final_logits_bias[0, 2:8] = 14
    inputs = inputs_for(engine, TEXTS[0].split()[:6] + TEXTS[3].split()[:18])
    options = options | {"num_beams": 3, "max_new_tokens": 6}
    expected = model.generate(**inputs, **options)
    assert engine.generate(**inputs, **options, **FREE).tolist() == expected.tolist()


def test_a_given_config_holds_where_it_repeats_the_models():
    engine = engine_for(model := tiny_model("t5"))
    model.generation_config.max_length = 20
    inputs, config = inputs_for(engine, TEXTS[:1]), GenerationConfig(max_length=20)
    assert engine.generate(**inputs, generation_config=config, **FREE).shape == (1, 20)


def test_end_tokens_are_the_models_current_ones():
    engine = engine_for(model := tiny_model("llama"))
    options = inputs_for(engine, TEXTS[:1]) | {"max_new_tokens": 9}
    third = model.generate(**options)[0, -7].item()
    model.generation_config.eos_token_id = [2, third]
    expected = model.generate(**options)
    assert expected[0, -1] == third
    assert torch.equal(engine.generate(**options, **FREE), expected)
    [found] = engine.extract(TEXTS[:1], max_new_tokens=9, **FREE)
    assert (found.token_ids[2:], found.truncated) == ((third,), False)


def test_the_tokenizers_end_token_ends_nothing_unless_it_is_named():
    engine = engine_for(model := tiny_model("llama", eos_token_id=0))
    options, end = inputs_for(engine, TEXTS[:1]) | {"max_new_tokens": 9}, 2
    assert engine.tokenizer.eos_token_id == end
    third, weight = model.generate(**options)[0, -7].item(), model.lm_head.weight.data
    weight[[end, third]] = weight[[third, end]]
    second = model.generate(**options)[0, -8].item()  # no special token
    for named, length in [({}, 9), ({"eos_token_id": end}, 3), ({"eos_token_id": second}, 2)]:
        expected = model.generate(**options, **named)
        assert expected.shape[1] == options["input_ids"].shape[1] + length
        assert torch.equal(engine.generate(**options, **named, **FREE), expected)


@pytest.fixture
def prompts_added(monkeypatch):
    seen, add = [], Loop.add
    monkeypatch.setattr(
        Loop, "add", lambda *given: seen.extend(r.prompt for r in given[1:]) or add(*given)
    )
    return seen


@pytest.mark.parametrize("family", ["t5", "llama"])
@pytest.mark.parametrize("form", ["absa: Good [A] soup {}", "absa: Good [A] soup\n{}:"])
def test_views_keep_the_callers_prompt(family, form, prompts_added):
    engine = engine_for(tiny_model(family), template="mvp")
    inputs = engine.tokenizer([form.format("[O] [A] [C] [S]")], return_tensors="pt")
    views = MultiView(["OACS", "SCAO"])
    engine.generate(**inputs, texts=["Good [A] soup"], strategy=views, max_new_tokens=5)
    expected = [form.format(order) for order in ("[O] [A] [C] [S]", "[S] [C] [A] [O]")]
    assert [list(prompt.source or prompt.prefix) for prompt in prompts_added] == engine.tokenizer(
        expected
    ).input_ids


def test_views_keep_each_rows_language(prompts_added):
    engine = engine_for(tiny_model("mbart"))
    inputs = inputs_for(engine, ["Bon.", "Goed."])
    languages = engine.tokenizer.convert_tokens_to_ids(["fr_XX", "nl_XX"])
    inputs["input_ids"][:, 0] = torch.tensor(languages)
    engine.generate(**inputs, strategy=MultiView(2), max_new_tokens=5)
    assert (
        [prompt.source[0] for prompt in prompts_added]
        == [prompt.prefix[1] for prompt in prompts_added]
        == languages * 2
    )


@pytest.mark.parametrize("form", ["%d %b %Y", "%Y-%m-%d", "%A, %B %d, %Y at %H:%M"])
def test_a_chat_template_that_prints_the_date(form, monkeypatch):
    tokenizer = deepcopy(builders.tokenizer("smollm2"))
    tokenizer.chat_template = f"Today: {{{{ strftime_now('{form}') }}}}\n{tokenizer.chat_template}"
    engine = builders.Engine(tiny_model("llama"), tokenizer, template="llm", task="e2e")
    message = {"role": "user", "content": engine.config.template.prompt_for("Bad soup.")}
    own, shown = set(), set()
    for day in (datetime(2027, 9, 29, 23, 59), datetime(2030, 5, 1)):
        monkeypatch.setattr(chat_template_utils, "datetime", SimpleNamespace(now=lambda d=day: d))
        prompt = tokenizer.apply_chat_template([message], add_generation_prompt=True).input_ids
        assert engine.runtime.frames.text(prompt) == "Bad soup."
        shown.add(tuple(prompt))
        own.add(tuple(builders.prompts_and_start(engine, ["Bad soup."])[0][0]))
    assert (len(shown), len(own)) == (2, 1)
