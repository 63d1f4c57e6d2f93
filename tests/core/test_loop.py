"""The loop on tiny random models, against cache-free references."""

from copy import deepcopy
from functools import reduce
from itertools import chain

import pytest
import torch

from absa_engine import (
    Beam,
    Consensus,
    Engine,
    Greedy,
    Hybrid,
    MultiView,
    Sample,
    SelfConsistency,
    _native,
)
from absa_engine.backends.base import Costs
from absa_engine.benchmarking.peers import generate_plainly
from absa_engine.core import runner
from absa_engine.core.strategy import Needs
from absa_engine.grammar.constraints import Constraint
from absa_engine.models.transformer import Transformer
from absa_engine.strategies.rollback_spans import SPANS
from tests import reference
from tests.builders import (
    FAMILIES,
    GENERIC,
    TEXTS,
    engine_for,
    prompts_and_start,
    tiny_model,
    tokenizer,
    values,
)

LIMIT = 48
ALWAYS = Hybrid(span="quadruple", threshold=-1.0, top_k=4, temperature=3.0)
STRATEGIES = [
    Greedy(),
    Hybrid(),
    ALWAYS,
    Sample(top_p=0.9),
    Beam(3),
    SelfConsistency(4, 1),
    MultiView(2),
    Consensus(0.1, 0.0),
]


def answers(engine, texts=TEXTS, **options):
    return [
        one.token_ids
        for one in engine.extract(texts, max_new_tokens=LIMIT, language="en", **options)
    ]


@pytest.fixture(params=["t5", "llama"])
def model(request):
    return tiny_model(request.param)


@pytest.mark.parametrize(
    ("family", "constraint"), [*((one, "spans") for one in FAMILIES + GENERIC), ("t5", "tokens")]
)
def test_constrained_greedy_equals_the_reference(family, constraint):
    engine, texts = engine_for(model := tiny_model(family)), TEXTS[:3]
    expected = [tuple(reference.greedy(model, engine, text, LIMIT, constraint)) for text in texts]
    assert len(set(expected)) > 1
    assert answers(engine, texts, constraint=constraint) == expected


def generated(model, engine, **options):
    prompts, start = prompts_and_start(engine, TEXTS, "none")
    vocabulary = engine.runtime.grammar.vocabulary
    return list(
        map(tuple, generate_plainly(model, prompts, start, vocabulary, 5, LIMIT, **options))
    )


@pytest.mark.parametrize("family", FAMILIES + GENERIC)
def test_unconstrained_greedy_equals_generate(family):
    engine = engine_for(model := tiny_model(family))
    assert answers(engine, constraint="none") == generated(model, engine)


@pytest.mark.parametrize(
    "beam", [Beam(3), Beam(5, 0.0), Beam(4, 2.0), Beam(4, early_stopping=True)]
)
@pytest.mark.parametrize("family", ["bart", "llama"])
def test_unconstrained_beam_equals_generate(family, beam):
    model = tiny_model(family)
    with torch.no_grad():  # so that beams end, and at different lengths
        model.lm_head.weight[2] *= 4.0 if family == "llama" else 1.0
        getattr(model, "final_logits_bias", torch.zeros(1, 3))[0, 2] = 22.0
    engine = engine_for(model)
    settings = {"length_penalty": beam.length_penalty, "early_stopping": beam.early_stopping}
    expected = generated(model, engine, num_beams=beam.width, **settings)
    assert expected != generated(model, engine)
    assert answers(engine, strategy=beam, constraint="none") == expected


@pytest.mark.parametrize("constraint", ["spans", "tokens", "none"])
@pytest.mark.parametrize("strategy", STRATEGIES, ids=repr)
def test_batch_size_and_order_change_nothing(model, strategy, constraint):
    engine = engine_for(model)

    def outcome(texts, **options):
        found = engine.extract(
            texts, strategy=strategy, constraint=constraint, max_new_tokens=32, **options
        )
        return [(one.token_ids, values(one.tuples)) for one in found]

    alone = [outcome([text])[0] for text in TEXTS[:3]]
    assert outcome(TEXTS[:3]) == alone
    assert outcome(TEXTS[2::-1], batch_size=2) == alone[::-1]


def test_a_shared_prefix_is_computed_once(monkeypatch):
    engine, fed = engine_for(tiny_model("llama"), template="llm"), []
    prompts, _ = prompts_and_start(engine, TEXTS)
    assert (
        tokenizer("smollm2")
        .decode(prompts[0])
        .endswith("Answer:<|im_end|>\n<|im_start|>assistant\n")
    )
    alone = [answers(engine, [text])[0] for text in TEXTS]
    forward = Transformer.forward
    monkeypatch.setattr(
        Transformer,
        "forward",
        lambda *given: fed.extend(given[1].tokens.tolist()) or forward(*given),
    )
    assert answers(engine) == alone
    [word] = tokenizer("smollm2").encode(" judged")
    assert fed.count(word) == prompts[0].count(word) == 1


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


@pytest.mark.parametrize(
    "strategy", [Greedy(), ALWAYS, Beam(3), SelfConsistency(4), Consensus(0.1)]
)
def test_smallest_cache(model, strategy):
    roomy = engine_for(model)
    texts = [f"The soup was {word} but the waiter was not." for word in ("hot", "cold", "good")]
    prompts, start = prompts_and_start(roomy, texts)
    prompt = len(prompts[0]) + len(start)
    one_request = prompt + strategy.answer_slots(prompt, LIMIT)
    expected = answers(roomy, texts, strategy=strategy)
    for size in (one_request, len(texts) * one_request):
        assert (
            answers(engine_for(model, max_cache_tokens=size), texts, strategy=strategy) == expected
        )
    with pytest.raises(ValueError, match=f"may need {one_request}"):
        answers(engine_for(model, max_cache_tokens=one_request - 1), texts, strategy=strategy)


@pytest.mark.parametrize("strategy", [Greedy(), Hybrid()])
def test_drafts_save_steps_and_change_nothing(model, strategy, lane_counts, monkeypatch):
    engine, steps = engine_for(model, template="tree"), lane_counts
    drafted, drafted_steps = answers(engine, strategy=strategy, batch_size=1), len(steps)
    monkeypatch.setattr(Costs, "tokens_saved_per_hit", lambda *_: 0)
    assert answers(engine, strategy=strategy, batch_size=1) == drafted
    assert drafted_steps < len(steps) - drafted_steps


def test_restricted_output_layer_changes_nothing(model):
    class OnWholeRows(Greedy):
        needs = Needs(whole_row_entropy=True)

    engine = engine_for(model)
    assert answers(engine, strategy=OnWholeRows()) == answers(engine)


@pytest.mark.parametrize("span", SPANS)
def test_every_choice_around_rollbacks_equals_a_cache_free_run(model, span, monkeypatch):
    engine, text, checked = engine_for(model), TEXTS[0], []
    [prompt], _ = prompts_and_start(engine, [text])
    automaton, step = (
        Constraint(engine.runtime.grammar, text, "spans").automaton,
        runner.Runner.step,
    )

    def check(lane):
        """The lane's choice, and those along its draft."""
        while choice := lane.choice:
            logits = reference.next_logits(model, prompt, lane.tokens)
            allowed = automaton.allowed(reduce(automaton.advance, lane.tokens, _native.START))
            expected = logits[choice.tokens] - logits[torch.tensor(allowed)].logsumexp(0)
            checked.append(choice.log_probs == pytest.approx(expected.tolist(), abs=1e-3))
            lane.write(choice.tokens[0], 0.0)

    def checked_step(self, lanes, *rest):
        step(self, lanes, *rest)
        for lane in chain(*lanes.values()):
            check(lane.fork())

    monkeypatch.setattr(runner.Runner, "step", checked_step)
    strategy = Hybrid(span=span, threshold=0.0, temperature=3.0)
    assert engine.extract(text, strategy=strategy, max_new_tokens=LIMIT)[0].rollbacks
    assert checked
    assert all(checked)


def fill_a_gpu():
    raise torch.OutOfMemoryError("out of memory")


@pytest.mark.parametrize("run_out", [fill_a_gpu, lambda: torch.empty(1 << 58)], ids=["gpu", "cpu"])
def test_a_batch_that_runs_out_of_memory_shrinks_and_goes_on(model, run_out, monkeypatch):
    engine, step, widths, room = engine_for(model), runner.Runner.step, [], 2
    expected = answers(engine, strategy=Sample())

    def cramped(self, lanes, *rest):
        widths.append(sum(map(len, lanes.values())))
        if widths[-1] > room and len(widths) > 3:
            run_out()
        step(self, lanes, *rest)

    monkeypatch.setattr(runner.Runner, "step", cramped)
    assert answers(engine, strategy=Sample()) == expected
    assert widths[3] > room >= max(widths[4:])
    room = 0
    with pytest.raises(RuntimeError, match="memory"):
        answers(engine)


def test_a_kept_cache_serves_calls_of_any_size(model):
    live, frozen = engine_for(model), engine_for(model)
    frozen.runtime.freeze()
    for texts, limit in [(TEXTS[:1], None), (TEXTS, None), (TEXTS[1:3], 90), (TEXTS, None)]:
        frozen.max_cache_tokens = limit
        assert answers(frozen, texts) == answers(live, texts)
