"""The constraint within transformers' own search."""

import pytest
import torch
from transformers import LogitsProcessorList

from absa_engine import Engine, Hybrid
from absa_engine.grammar.constraints import Constraint
from tests.builders import TEXTS, engine_for, inputs_for, prompts_and_start, tiny_model

SOME = [*TEXTS[:3], " "]
LENGTH = {"max_new_tokens": 24, "pad_token_id": 0}


def assert_allowed(engine, texts, inputs, sequences):
    _, start = prompts_and_start(engine, texts)
    ends, copies = engine.runtime.grammar.vocabulary.end_tokens, len(sequences) // len(texts)
    for row, tokens in enumerate(
        sequences[:, len(start) or inputs["input_ids"].shape[1] :].tolist()
    ):
        length = next((at + 1 for at, token in enumerate(tokens) if token in ends), -1)
        automaton = Constraint(engine.runtime.grammar, texts[row // copies], "spans").automaton
        assert automaton.accepts(tokens[:length])


@pytest.mark.parametrize("constraint", ["spans", "tokens"])
@pytest.mark.parametrize("family", ["t5", "bart", "llama", "gpt2"])
def test_its_greedy_tokens_are_the_engines(family, constraint):
    engine = engine_for(model := tiny_model(family))
    inputs = inputs_for(engine, SOME) | LENGTH
    expected = engine.generate(**inputs, constraint=constraint).tolist()
    processors = [engine.logits_processor(SOME, constraint=constraint)]
    for _ in range(2):
        assert model.generate(**inputs, logits_processor=processors).tolist() == expected
    scored = {"output_scores": True, "return_dict_in_generate": True, "constraint": constraint}
    assert engine.generate(**inputs, **scored).sequences.tolist() == expected


@pytest.mark.parametrize("search", [{"num_beams": 3}, {"do_sample": True, "top_k": 5}], ids=str)
@pytest.mark.parametrize("family", ["t5", "llama"])
def test_beams_and_samples_keep_to_it(family, search):
    engine = engine_for(model := tiny_model(family))
    inputs, processor = inputs_for(engine, TEXTS[:2]), engine.logits_processor(TEXTS[:2])
    options = LENGTH | search | {"num_return_sequences": 2, "logits_processor": [processor]}
    assert_allowed(engine, TEXTS[:2], inputs, model.generate(**inputs, **options))
    with pytest.raises(ValueError, match="2 texts for 3 rows"):
        model.generate(**inputs_for(engine, TEXTS[:3]), logits_processor=[processor])


def wants(token):
    return LogitsProcessorList([lambda _, scores: scores.index_fill(1, torch.tensor(token), 1e4)])


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("family", ["t5", "llama"])
def test_a_users_processor_runs_with_it(family, frozen):
    engine = engine_for(tiny_model(family), template="mvp")
    if frozen:
        engine.runtime.freeze()
    inputs = inputs_for(engine, TEXTS[:1])
    for word, is_allowed in [(" soup", True), (" rude", True), (" pizza", False)]:
        [token] = engine.runtime.grammar.vocabulary.encode([word])[0]
        found = engine.generate(**inputs, **LENGTH, logits_processor=wants(token))
        assert (token in found[0, -24:]) == is_allowed
        assert_allowed(engine, TEXTS[:1], inputs, found)
        found += 0  # it is no inference tensor


@pytest.mark.parametrize(
    "options",
    [
        {"repetition_penalty": 1.2},
        {"no_repeat_ngram_size": 1},
        {"min_new_tokens": 20},
        {"do_sample": True, "min_p": 0.1},
        {"early_stopping": "never", "num_beams": 2},
        {"do_sample": True, "num_beams": 2},
        {"prefix_allowed_tokens_fn": lambda *_: [77]},
        {"stop_strings": ["[C]"]},
    ],
    ids=lambda options: "+".join(options),
)
def test_transformers_options_cannot_break_it(options):
    engine = engine_for(model := tiny_model("t5"))
    inputs, before = inputs_for(engine, TEXTS[:1]), torch.get_rng_state()
    found = engine.generate(**inputs, **LENGTH, **options, seed=1)
    assert torch.equal(torch.get_rng_state(), before)
    assert_allowed(engine, TEXTS[:1], inputs, found)
    if "stop_strings" in options:
        assert engine.tokenizer.decode(found[0]).endswith("[C]")
    else:
        through = {"custom_generate": engine.custom_generate, "seed": 1}
        assert torch.equal(model.generate(**inputs, **LENGTH, **options, **through), found)


def test_a_decoder_prefix_begins_the_answer():
    engine = engine_for(tiny_model("t5"))
    inputs = inputs_for(engine, TEXTS[:1]) | LENGTH
    prefix = [0, *engine.runtime.grammar.vocabulary.encode(["[A] waiter [O]"])[0]]
    found = engine.generate(**inputs, decoder_input_ids=torch.tensor([prefix]))
    assert found[0, : len(prefix)].tolist() == prefix
    assert_allowed(engine, TEXTS[:1], inputs, found)
    with pytest.raises(ValueError, match="Row 0 of decoder_input_ids"):
        engine.generate(**inputs, decoder_input_ids=torch.tensor([[0, 77]]))


def test_what_needs_the_models_own_generate(tiny_checkpoint):
    engine = engine_for(tiny_model("t5"))
    inputs = inputs_for(engine, TEXTS[:1]) | LENGTH
    states = {"output_hidden_states": True, "return_dict_in_generate": True}
    with pytest.warns(UserWarning, match="own generate runs"):
        found = engine.generate(**inputs, **states)
    assert found.decoder_hidden_states
    assert torch.equal(found.sequences, engine.generate(**inputs))
    with pytest.raises(ValueError, match=r"no model\.generate.*output_hidden_states"):
        Engine.from_pretrained(tiny_checkpoint).generate(**inputs, **states, texts=TEXTS[:1])
    with pytest.raises(ValueError, match="either strategy or repetition_penalty"):
        engine.generate(**inputs, strategy=Hybrid(), repetition_penalty=1.2)
