"""With no template, the engine returns what `model.generate` does, whatever the options."""

import copy
import pickle
import random
import warnings

import peft
import pytest
import torch
from transformers import (
    GenerationConfig,
    LogitsProcessor,
    LogitsProcessorList,
    StoppingCriteria,
    StoppingCriteriaList,
)
from transformers.generation import EosTokenCriteria

from absa_engine import Engine, attach
from tests.builders import FAMILIES, SMALL_VOCABULARY, small_model, tokenizer, with_lora

OWN = "own generate runs"


class Drifting(LogitsProcessor):
    """It has a state, and treats each row in its own way."""

    calls = 0

    def __call__(self, input_ids, scores):
        self.calls += 1
        phases = torch.arange(scores.numel()).view_as(scores) * self.calls + input_ids[:, -1:]
        return scores + phases.sin()


class StopsOnMultiples(StoppingCriteria):
    def __call__(self, input_ids, scores, **_):
        return input_ids[:, -1] % 5 == 0


class Streamer(list):
    def put(self, tokens):
        self.append(tokens.tolist())

    def end(self):
        self.append("end")


def model_of(family):
    model = small_model(family)
    with torch.no_grad():  # so that answers end at different lengths
        model.get_output_embeddings().weight[2] *= 3
    model.generation_config.pad_token_id = 0
    return model


def batch(model, draw, rows=3):
    prompts = [draw.choices(range(3, SMALL_VOCABULARY), k=draw.randint(2, 12)) for _ in range(rows)]
    side = "right" if model.config.is_encoder_decoder else "left"
    tensors = list(map(torch.tensor, prompts + prompts[:1]))
    ids = torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_side=side)
    return {"input_ids": ids, "attention_mask": (ids > 0).long()}


def drawn_options(model, inputs, draw):
    usual = model.generate(**inputs, max_new_tokens=6)[:, -6:].flatten().tolist()
    some = [token for token in usual if token > 2] or [5]
    beams = {"num_beams": draw.randint(2, 4), "length_penalty": draw.choice([0.0, 1.0, 2.0])}
    beams |= {"early_stopping": draw.choice([True, False, "never"])}
    sampling = {"do_sample": True, "temperature": draw.choice([0.7, 1.5])}
    sampling |= draw.choice([{}, {"top_k": 0}, {"top_p": 0.8}, {"min_p": 0.1}, {"typical_p": 0.5}])
    options = draw.choice([{}, {}, beams, sampling, sampling | {"num_beams": 2}])
    options |= {"num_return_sequences": draw.randint(1, 2)} if options else {}
    options |= draw.choice([{}, {"max_new_tokens": draw.randint(1, 40)}, {"max_length": 24}])
    scores = {"return_dict_in_generate": True, "output_scores": True}
    others = [
        scores,
        scores | {"output_logits": True},
        {"return_dict_in_generate": True},
        {"repetition_penalty": 1.4},
        {"encoder_repetition_penalty": 1.3},
        {"no_repeat_ngram_size": 2},
        {"min_new_tokens": 5},
        {"bad_words_ids": [some[:1], some[1:3] or [4]]},
        {"suppress_tokens": some[:3]},
        {"begin_suppress_tokens": some[:1]},
        {"sequence_bias": [[[9], 4.0]]},
        {"eos_token_id": [2, draw.choice(some)]},
        {"pad_token_id": 1},
        {"forced_eos_token_id": 2},
        {"exponential_decay_length_penalty": (3, 1.5)},
        {"renormalize_logits": True},
        {"logits_processor": LogitsProcessorList([Drifting()])},
        {"stopping_criteria": StoppingCriteriaList([StopsOnMultiples()])},
        {"stopping_criteria": StoppingCriteriaList([EosTokenCriteria(draw.choice(some))])},
        {"prefix_allowed_tokens_fn": lambda row, _: list(range(row, SMALL_VOCABULARY, 3))},
        {"stop_strings": ["a", "e"], "tokenizer": tokenizer("small")},
        {"disable_compile": True},
        {"use_cache": False},
    ]
    if model.config.is_encoder_decoder:
        others += [{"decoder_input_ids": inputs["input_ids"][:, :2]}, {"forced_bos_token_id": 7}]
    for other in draw.sample(others, draw.choice([0, 1, 2, 4])):
        options |= other
    if options.keys() & {"suppress_tokens", "prefix_allowed_tokens_fn", "min_new_tokens"}:
        # On a banned end token, transformers 5.17 makes a NaN of this penalty.
        options.pop("exponential_decay_length_penalty", None)
    return options


def up_to_the_cut(scores):
    """Sampling keeps the top tokens, and rounding may swap the last kept one with the next."""
    scores = torch.stack(scores)
    least = scores.masked_fill(scores.isneginf(), torch.inf).amin(-1, keepdim=True)
    return scores.maximum(least), scores.isfinite().sum(-1)


def assert_same(found, expected, is_sampled=False):
    assert type(found) is type(expected)
    if torch.is_tensor(expected):
        assert found.tolist() == expected.tolist()
        return
    assert_same(found.sequences, expected.sequences)
    for name in ("scores", "logits", "sequences_scores", "beam_indices"):
        pair = found.get(name), expected.get(name)
        if name == "scores" and is_sampled and expected.scores:
            pair = map(up_to_the_cut, pair)
        torch.testing.assert_close(*pair, atol=2e-3, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:Using the model-agnostic", "ignore:Unfeasible length")
@pytest.mark.parametrize("first_seed", [0, pytest.param(1000, marks=pytest.mark.full)])
@pytest.mark.parametrize("family", FAMILIES)
def test_any_options_give_model_generates_result(family, first_seed):
    engine = Engine(model := model_of(family), None)
    for seed in range(first_seed, first_seed + (150 if first_seed else 20)):
        draw = random.Random(f"{family} {seed}")
        inputs = batch(model, draw)
        options, results = drawn_options(model, inputs, draw), []
        for generate in (engine.generate, model.generate):
            torch.manual_seed(seed)
            own = {k: copy.deepcopy(v) for k, v in options.items() if k != "tokenizer"}
            results.append(generate(**inputs, **options | own))
        print(seed, options)
        assert_same(*results, is_sampled=options.get("do_sample"))
    assert not engine.model_runtime.said


@pytest.fixture(params=["t5", "llama"])
def model(request):
    return with_lora(model_of(request.param)).eval()


@pytest.fixture
def inputs(model):
    return batch(model, random.Random(0)) | {"max_new_tokens": 12}


def test_attach_replaces_generate_until_it_is_detached(model, inputs, lane_counts):
    expected, before = model.generate(**inputs), dict(vars(model.get_base_model()))
    with attach(model):
        assert torch.equal(model.generate(**inputs), expected)
        assert (steps := len(lane_counts))
        with pytest.raises(ValueError, match="already"):
            attach(model)
    assert torch.equal(model.generate(**inputs), expected)
    assert len(lane_counts) == steps
    assert vars(model.get_base_model()).keys() == before.keys()


def test_transition_scores_a_config_and_a_streamer(model, inputs):
    config = GenerationConfig(num_beams=2, max_new_tokens=9, pad_token_id=0, eos_token_id=2)
    config.update(output_scores=True, return_dict_in_generate=True)
    inner, ids, results = model.get_base_model(), inputs["input_ids"], []
    for is_attached in (False, True):
        if is_attached:
            attach(model)
        beams = inner.generate(ids, config, attention_mask=inputs["attention_mask"])
        inner.generate(ids[:1, -2:], streamer=(streamer := Streamer()), max_new_tokens=5)
        given = beams.sequences, beams.scores, beams.beam_indices
        results.append((inner.compute_transition_scores(*given), streamer))
    torch.testing.assert_close(results[1][0], results[0][0], atol=1e-3, rtol=1e-4)
    assert results[1][1] == results[0][1] != []


def test_an_attached_model_can_be_saved_copied_and_pickled(model, inputs, tmp_path):
    attach(model)
    expected = model.generate(**inputs)
    model.save_pretrained(tmp_path)
    pickled = pickle.dumps(model)
    assert b"absa_engine" not in pickled
    twins = [copy.deepcopy(model), pickle.loads(pickled)]
    for weight in model.parameters():
        weight.data = weight.data.flip(0)
    assert model.generate(**inputs).tolist() != expected.tolist()
    for twin in twins:
        assert torch.equal(twin.generate(**inputs), expected)
        with attach(twin), warnings.catch_warnings(action="error", category=UserWarning):
            assert torch.equal(twin.generate(**inputs), expected)


def padded_on_the_other_side(model, inputs):
    return {name: inputs[name].flip(1) for name in ("input_ids", "attention_mask")}


def as_embeddings(model, inputs):
    return {"input_ids": None, "inputs_embeds": model.get_input_embeddings()(inputs["input_ids"])}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (padded_on_the_other_side, "padded on the"),
        (as_embeddings, "inputs_embeds"),
        (lambda *_: {"output_hidden_states": True}, "output_hidden_states"),
    ],
)
def test_what_the_engine_cannot_do_goes_to_generate_with_one_warning(model, inputs, change, reason):
    inputs = {k: v for k, v in (inputs | change(model, inputs)).items() if v is not None}
    expected = model.generate(**inputs)
    with attach(model), pytest.warns(UserWarning, match=f"{OWN}.*{reason}") as caught:
        found = [model.generate(**inputs).tolist() for _ in range(3)]
    assert found == [expected.tolist()] * 3
    assert sum(OWN in str(warning.message) for warning in caught) == 1


@pytest.mark.parametrize("kind", ["gpt2", "prompt tuning", "hook", "sharded"])
def test_a_model_that_the_engine_cannot_speed_up_keeps_its_generate(kind):
    model = model_of("gpt2" if kind == "gpt2" else "llama")
    if kind == "hook":
        model.lm_head.register_forward_hook(lambda *call: -call[2])
    if kind == "sharded":
        model.lm_head.weight.ds_id = 0  # how DeepSpeed marks a weight that it has partitioned
    if kind == "prompt tuning":
        config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
        model = peft.get_peft_model(model, config)
    inputs = batch(model, random.Random(0)) | {"max_new_tokens": 5}
    expected = model.generate(**inputs)
    with attach(model), pytest.warns(UserWarning, match=OWN):
        assert torch.equal(model.generate(**inputs), expected)


def test_a_misspelt_option_and_what_needs_a_template_are_errors(model, inputs):
    engine = Engine(model, None)
    with pytest.warns(UserWarning, match=OWN), pytest.raises(ValueError, match="max_new_tokes"):
        engine.generate(**inputs, max_new_tokes=3)
    for call in (
        lambda: engine.extract("Bad."),
        lambda: engine.generate(**inputs, constraint="spans"),
    ):
        with pytest.raises(ValueError, match="without a template"):
            call()


def test_a_processor_that_calls_the_engine_gets_an_error_and_no_hang(model, inputs):
    with attach(model):
        with pytest.raises(ValueError, match="cannot be called within"):
            model.generate(**inputs, logits_processor=[lambda *_: model.generate(**inputs)])
        assert len(model.generate(**inputs)) == 4


@pytest.mark.parametrize("options", [{}, {"output_scores": True, "return_dict_in_generate": True}])
def test_answers_that_recur_take_few_steps(model, inputs, options, lane_counts):
    engine = Engine(model, None)
    for _ in range(12):
        lane_counts.clear()
        engine.generate(**inputs | options | {"max_new_tokens": 30, "eos_token_id": 1})
    assert len(lane_counts) < 15
