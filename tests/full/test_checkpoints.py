"""Trained checkpoints on real test sentences."""

from dataclasses import replace
from functools import cache

import pytest
import torch

from absa_engine import Beam, Engine, Greedy, Hybrid, profile, read_dataset, score
from absa_engine.backends.cuda import tiles
from absa_engine.backends.cuda.backend import CudaBackend
from absa_engine.backends.cuda.graphs import Graphs
from absa_engine.benchmarking.peers import generate_plainly
from absa_engine.data import read_lines
from absa_engine.models.checkpoint import Checkpoint
from tests import reference
from tests.builders import CATEGORIES, TEXTS, prompts_and_start
from tests.full.test_default_model import assert_splitting_is_harmless
from tests.grammar.test_automaton import assert_slices
from tests.models import test_forward

pytestmark = pytest.mark.full

CHECKPOINTS = {
    "t5-small-acos-mvp": ("mvp", "acos", "acos/rest16/test.txt"),
    "smollm2-acos-tree": ("tree", "acos", "acos/rest16/test.txt"),
    "flan-t5-small-tasd-markers": ("markers", "tasd", "semeval2016-smid/en/test.xml"),
}


@cache
def load(assets, name):
    template, task, data = CHECKPOINTS[name]
    folder = assets / "checkpoints" / name
    categories = read_lines(folder / "categories.txt")
    engine = Engine.from_pretrained(
        folder, template=template, task=task, categories=categories, device="cpu"
    )
    return engine, read_dataset(assets / "data" / data)


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_unconstrained_greedy_equals_generate(assets, name):
    engine, examples = load(assets, name)
    texts = [example.text for example in examples[:200]]
    model = Checkpoint(assets / "checkpoints" / name).load_model("cpu")
    form = engine.config.template.prompt
    prompts = engine.tokenizer([form.format(text=text) for text in texts]).input_ids
    start = [0] if model.config.is_encoder_decoder else []
    expected = generate_plainly(model, prompts, start, engine.runtime.grammar.vocabulary, 16, 256)
    found = engine.extract(texts, constraint="none", split=False, max_new_tokens=256)
    ties = 0
    for prompt, theirs, ours in zip(prompts, expected, found, strict=True):
        if list(ours.token_ids) != theirs:
            pairs = enumerate(zip(ours.token_ids, theirs, strict=False))
            at = next(position for position, (a, b) in pairs if a != b)
            logits = reference.next_logits(model, prompt, theirs[:at])
            assert abs(logits[theirs[at]] - logits[ours.token_ids[at]]) < 1e-4
            ties += 1
    print(f"\n{name}: {len(texts) - ties} identical, {ties} ties")


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_the_constraint_costs_no_f1(assets, name):
    engine, examples = load(assets, name)
    texts = [example.text for example in examples]
    spans, free = (engine.extract(texts, constraint=one, split=False) for one in ("spans", "none"))
    for prediction in spans:
        assert_slices(prediction)
    constrained, unconstrained = score(spans, examples).f1, score(free, examples).f1
    print(f"\n{name}: F1 {constrained:.2f} under spans, {unconstrained:.2f} under none")
    assert constrained >= unconstrained
    if "acos" in name:
        assert unconstrained == pytest.approx(49.9, abs=0.5)


@pytest.mark.parametrize("strategy", [Greedy(), Hybrid(), Hybrid("quadruple", threshold=-1.0)])
@pytest.mark.parametrize("name", CHECKPOINTS)
def test_batch_order_and_cache_size_change_nothing(assets, name, strategy, monkeypatch):
    engine, examples = load(assets, name)
    texts = [example.text for example in examples[:40]]

    def answers(texts, **options):
        found = engine.extract(
            texts, strategy=strategy, split=False, seed=3, max_new_tokens=200, **options
        )
        return [prediction.token_ids for prediction in found]

    expected = answers(texts)
    assert answers(texts[::-1], batch_size=7)[::-1] == expected
    prompts, start = prompts_and_start(engine, texts)
    longest = max(map(len, prompts)) + len(start)
    smallest = longest + strategy.answer_slots(longest, 200)
    monkeypatch.setattr(engine, "max_cache_tokens", smallest)
    assert answers(texts) == expected


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_splitting_costs_sentences_no_f1(assets, name):
    assert_splitting_is_harmless(*load(assets, name))


@pytest.mark.parametrize("name", list(CHECKPOINTS)[:2])
def test_the_profiler_on_real_answers(assets, name):
    engine, examples = load(assets, name)
    texts = [example.text for example in examples[:12]]
    found = engine.extract(texts, strategy=Hybrid(), split=False)
    report = profile(engine, examples[:12], runs=1)
    assert report.outcomes["all"]["rollbacks"] == sum(one.rollbacks for one in found) > 0


def test_unconstrained_beam_equals_generate(assets):
    engine, examples = load(assets, "t5-small-acos-mvp")
    texts = [example.text for example in examples[:32]]
    model = Checkpoint(assets / "checkpoints/t5-small-acos-mvp").load_model("cpu")
    prompts, start = prompts_and_start(engine, texts)
    expected = generate_plainly(
        model, prompts, start, engine.runtime.grammar.vocabulary, 8, 128, num_beams=5
    )
    found = engine.extract(
        texts, strategy=Beam(5), constraint="none", split=False, max_new_tokens=128
    )
    assert [list(one.token_ids) for one in found] == expected


@pytest.mark.parametrize(("language", "gain"), [("fr", 2.2), ("es", 3.2)])
def test_constraints_across_languages(assets, language, gain):
    """Scored as Šmíd et al. do: without conflict labels, or sentences that have no opinion."""
    engine, _ = load(assets, "flan-t5-small-tasd-markers")
    examples = [
        replace(example, tuples=tuples)
        for example in read_dataset(assets / f"data/semeval2016-smid/{language}/test.xml")
        if (tuples := [one for one in example.tuples if one.polarity != "conflict"])
    ]
    f1 = {}
    for constraint in ("none", "tokens", "spans"):
        found = engine.extract(
            (example.text for example in examples), constraint=constraint, split=False
        )
        f1[constraint] = score(found, examples).f1
        outside = sum(bool(t.aspect and not t.aspect_span) for one in found for t in one.tuples)
        print(f"\n{language}, {constraint}: F1 {f1[constraint]:.2f}, {outside} terms outside")
        assert bool(outside) == (constraint != "spans")
    assert f1["tokens"] - f1["none"] == pytest.approx(gain, abs=0.5)
    assert f1["spans"] >= f1["tokens"]


@torch.no_grad()
def test_real_bart():
    weights = Checkpoint("facebook/bart-base").load_model("cpu")
    answer = test_forward.ANSWER
    test_forward.assert_matches(test_forward.logits_of(weights, "frozen"), weights, answer)
    engine = Engine.from_pretrained(
        "facebook/bart-base", template="gas", task="tasd", categories=CATEGORIES, device="cpu"
    )
    prompts, start = prompts_and_start(engine, TEXTS, "none")
    assert start == [2, 0]
    expected = generate_plainly(weights, prompts, start, engine.runtime.grammar.vocabulary, 5, 40)
    found = engine.extract(TEXTS, constraint="none", split=False, max_new_tokens=40)
    assert [list(one.token_ids) for one in found] == expected


def test_two_thousand_sentences_need_few_graphs(assets, monkeypatch):
    """The CPU computes, with a GPU's drafts and admissions. Empty graphs are kept beside it."""
    engine, _ = load(assets, "t5-small-acos-mvp")  # an encoder has graphs of its own
    files = ("acos/rest16/train.txt", "acos/rest16/test.txt", "acos/laptop16/dev.txt")
    texts = dict.fromkeys(e.text for file in files for e in read_dataset(assets / "data" / file))
    backend = engine.runtime.loop.weights.current_runner().model.backend
    graphs, run = Graphs(backend.device, 2048), backend.run

    def run_beside_graphs(forward, runs, *rest):
        if size := graphs.size_for(runs):
            graphs.run(lambda batch: batch.tokens, torch.tensor(tiles.pack(runs, size)), size, runs)
        return run(forward, runs, *rest)

    monkeypatch.setattr(backend, "costs", CudaBackend.costs)
    monkeypatch.setattr(backend, "run", run_beside_graphs)
    found = engine.extract(list(texts)[-2000:], strategy=Hybrid(), split=False, max_new_tokens=256)
    print(f"\n{dict(graphs.forwards)}")
    assert len(found) == 2000
    assert sum(one.rollbacks for one in found) > 200
    assert graphs.forwards["captured"] == len(graphs.captured) <= 24
    assert graphs.forwards["replayed"] > graphs.forwards.total() / 2


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_the_template_is_found_and_a_wrong_one_noticed(assets, name):
    folder, config = assets / "checkpoints" / name, load(assets, name)[0].config
    with pytest.warns(UserWarning, match="No template was given"):
        found = Engine.from_pretrained(folder, categories=config.categories)
    assert found.config.template == config.template
    with pytest.warns(UserWarning, match="does not seem to write"):
        Engine.from_pretrained(folder, template="gas", task="aste")
