"""The loop on tiny random models, against cache-free references."""

from copy import deepcopy

import pytest
import torch

from absa_engine import Engine, Greedy, Hybrid
from absa_engine.decoding import loop, step
from absa_engine.decoding.lane import Lane
from absa_engine.decoding.spans import SPANS
from absa_engine.profiling.contenders import generate_greedily
from tests import reference
from tests.builders import FAMILIES, TEXTS, engine_for, tiny_model

LIMIT = 48
ALWAYS = Hybrid(span="quadruple", threshold=-1.0, top_k=4, temperature=3.0)


def answers(engine, texts=TEXTS, **options):
    return [one.token_ids for one in engine.extract(texts, max_new_tokens=LIMIT, **options)]


@pytest.fixture(params=["t5", "llama"])
def model(request):
    return tiny_model(request.param)


@pytest.mark.parametrize("family", FAMILIES)
def test_constrained_greedy_equals_the_reference(family):
    engine = engine_for(model := tiny_model(family))
    expected = [tuple(reference.greedy(model, engine._grammar, text, LIMIT)) for text in TEXTS]
    assert len(set(expected)) > 1
    assert answers(engine) == expected


@pytest.mark.parametrize("family", FAMILIES)
def test_unconstrained_greedy_equals_generate(family):
    engine = engine_for(model := tiny_model(family))
    prompts = engine._grammar.prompts(TEXTS, causal=family == "llama")
    expected = generate_greedily(model, prompts, engine._grammar.vocabulary, len(TEXTS), LIMIT)
    assert answers(engine, constraint="none") == list(map(tuple, expected))


@pytest.mark.parametrize("strategy", [Greedy(), Hybrid(), ALWAYS])
def test_batch_size_and_order_change_nothing(model, strategy):
    engine = engine_for(model)
    alone = [answers(engine, [text], strategy=strategy)[0] for text in TEXTS]
    assert answers(engine, strategy=strategy) == alone
    assert answers(engine, TEXTS[::-1], strategy=strategy, batch_size=2) == alone[::-1]


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_settings_of_the_tokenizer_change_nothing(model, side):
    engine = engine_for(model)
    padding = deepcopy(engine.tokenizer)
    padding.padding_side, padding.pad_token = side, padding.eos_token
    padding(TEXTS, padding="max_length", truncation=True, max_length=4)
    assert answers(Engine(model, padding, **vars(engine.config))) == answers(engine)


def test_the_seed_matters(model):
    engine = engine_for(model)
    assert answers(engine, strategy=ALWAYS, seed=1) != answers(engine, strategy=ALWAYS, seed=2)


@pytest.mark.parametrize("strategy", [Greedy(), ALWAYS])
def test_smallest_cache(model, strategy):
    roomy = engine_for(model)
    texts = [f"The soup was {word} but the waiter was not." for word in ("hot", "cold", "good")]
    prompt = len(roomy._grammar.prompts(texts, causal=not model.config.is_encoder_decoder)[0])
    one_request = prompt + LIMIT + strategy.extra_slots(prompt, LIMIT)
    expected = answers(roomy, texts, strategy=strategy)
    for size in (one_request, len(texts) * one_request):
        assert (
            answers(engine_for(model, max_cache_tokens=size), texts, strategy=strategy) == expected
        )
    with pytest.raises(ValueError, match=f"may need {one_request}"):
        answers(engine_for(model, max_cache_tokens=one_request - 1), texts, strategy=strategy)


@pytest.mark.parametrize("strategy", [Greedy(), Hybrid()])
def test_drafts_save_steps_and_change_nothing(model, strategy, monkeypatch):
    engine, steps = engine_for(model, template="tree"), []
    monkeypatch.setattr(loop, "run_step", lambda *given: steps.append(step.run_step(*given)))
    drafted, drafted_steps = answers(engine, strategy=strategy, batch_size=1), len(steps)
    monkeypatch.setattr(Lane, "_draft", lambda lane, boldly: None)
    assert answers(engine, strategy=strategy, batch_size=1) == drafted
    assert drafted_steps < len(steps) - drafted_steps


def test_restricted_output_layer_changes_nothing(model, monkeypatch):
    engine, edges = engine_for(model), step._edges
    restricted = answers(engine)
    monkeypatch.setattr(step, "_edges", lambda allowed, _, device: edges(allowed, False, device))
    assert answers(engine) == restricted


@pytest.mark.parametrize("span", SPANS)
def test_every_choice_around_rollbacks_equals_a_cache_free_run(model, span, monkeypatch):
    engine, text, checked = engine_for(model), TEXTS[0], []
    [prompt] = engine._grammar.prompts([text], causal=not model.config.is_encoder_decoder)
    record = Lane.record

    def check(lane, position, choice):
        logits = reference.next_logits(model, prompt, lane._tokens[:position])
        expected = logits[choice.tokens] - logits[torch.tensor(lane.allowed(position))].logsumexp(0)
        checked.append(choice.log_probs == pytest.approx(expected.tolist(), abs=1e-3))
        record(lane, position, choice)

    monkeypatch.setattr(Lane, "record", check)
    strategy = Hybrid(span=span, threshold=0.0, temperature=3.0)
    assert engine.extract(text, strategy=strategy, max_new_tokens=LIMIT)[0].rollbacks
    assert checked
    assert all(checked)
