"""The fixed-shape step. With a GPU it runs in CUDA graphs. Nothing here is downloaded."""

import pytest
import torch
from torch.utils._pytree import tree_map_only

from absa_engine import Beam, Engine, Greedy, Hybrid, SelfConsistency
from absa_engine.decoding import buckets
from absa_engine.decoding.lane import Lane
from absa_engine.decoding.step import device_step
from absa_engine.models import linear
from absa_engine.models.families import build_backbone
from tests.builders import CATEGORIES, TEXTS, tiny_model, tokenizer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROLLING_BACK = Hybrid("quadruple", threshold=0.0, temperature=3.0)


def weights(family, dtype=torch.float32):
    return tiny_model(family, vocab_size=600, eos_token_id=2).to(DEVICE, dtype)


def engine(model, graphs):
    settings = {"template": "gas", "task": "acos", "categories": CATEGORIES}
    built = Engine(model, tokenizer("byte-fallback"), **settings)
    built.runtime.freeze(linear.frozen, graphs=graphs)
    return built


def answers(engine, texts=TEXTS, **options):
    return [one.token_ids for one in engine.extract(texts, max_new_tokens=40, **options)]


@pytest.mark.parametrize("constraint", ["spans", "tokens", "none"])
@pytest.mark.parametrize(
    "strategy", [Greedy(), ROLLING_BACK, Beam(3), SelfConsistency(3)], ids=repr
)
@pytest.mark.parametrize("family", ["t5", "bart", "llama", "mistral"])
def test_graphs_give_the_eager_answers(family, strategy, constraint):
    model, options = weights(family), {"strategy": strategy, "constraint": constraint}
    graphed, expected = engine(model, True), answers(engine(model, False), **options)
    assert answers(graphed, TEXTS[1:2], **options) == expected[1:2]
    assert answers(graphed, **options) == expected
    assert graphed.runtime.weights.graphs


def test_steps_share_a_few_shapes(monkeypatch):
    graphed, steps = engine(weights("llama"), True), []
    runner = graphed.runtime.weights
    step = runner.step
    monkeypatch.setattr(runner, "step", lambda *given: steps.append(step(*given)))
    answers(graphed, strategy=ROLLING_BACK)
    answers(graphed, strategy=ROLLING_BACK)  # the cache has stopped growing
    shapes = dict(runner.graphs)
    steps.clear()
    assert any(
        one.rollbacks for one in graphed.extract(TEXTS, strategy=ROLLING_BACK, max_new_tokens=40)
    )
    assert runner.graphs.keys() == shapes.keys()
    assert all(runner.graphs[key] is shapes[key] for key in shapes)
    assert len(shapes) < len(steps) / 2


def test_the_device_advances_the_automaton(monkeypatch):
    record, agreed = Lane.record, []

    def check(lane, position, choice):
        state = lane._automaton.advance(lane._states[position], choice.tokens[0])
        agreed.append(choice.state == state)
        record(lane, position, choice)

    monkeypatch.setattr(Lane, "record", check)
    answers(engine(weights("t5"), True))
    assert agreed
    assert all(agreed)


def test_a_step_too_large_for_a_graph_runs_at_its_exact_size(monkeypatch):
    model = weights("llama")
    monkeypatch.setattr(buckets, "_MOST_FETCHED_KEYS", 2048)
    assert answers(engine(model, True)) == answers(engine(model, False))


@pytest.mark.parametrize("family", ["flan-t5", "llama"])
def test_bfloat16(family):
    model = weights(family, torch.bfloat16)
    firsts = [[ids[:2] for ids in answers(engine(model, graphs))] for graphs in (True, False)]
    assert sum(a == b for a, b in zip(*firsts, strict=True)) >= len(TEXTS) - 1


@pytest.mark.parametrize("family", ["t5", "bart", "llama"])
@torch.no_grad()
def test_the_step_is_one_graph_that_reads_nothing_on_the_host(family):
    """Tensors on the meta device have shapes but no values, so any read would raise."""
    graphed = engine(model := weights(family), True)
    answers(graphed, strategy=ROLLING_BACK)
    step, _ = next(iter(graphed.runtime.weights.graphs.values()))
    step = tree_map_only(
        torch.Tensor, lambda x: torch.empty(x.shape, dtype=x.dtype, device="meta"), step
    )
    backbone, graphs = build_backbone(model.to("meta"), linear.frozen), []
    torch.compiler.reset()
    traced = torch.compile(
        device_step, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    [results] = traced(backbone, backbone.new_cache(), step, ROLLING_BACK.needs)
    assert len(graphs) == 1
    assert results["state"].shape == results["entropy"].shape == step.rows.shape
    assert results["drawn_tokens"].shape == (len(step.rows), ROLLING_BACK.rollbacks)


def test_what_cannot_be_captured_is_refused():
    with pytest.raises(ValueError, match="T5, BART or LLaMA"):
        engine(weights("gpt2"), True)
