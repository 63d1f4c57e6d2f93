"""Requests that come, go and fail while others run."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from threading import Barrier, Condition, Event, current_thread, main_thread

import pytest
import torch

from absa_engine import Beam, Consensus, Greedy, Hybrid, Sample, SelfConsistency
from absa_engine._native import AnswerMemory
from absa_engine.core.loop import Loop
from absa_engine.core.request import Options, Request
from absa_engine.core.runner import Runner
from absa_engine.core.weights import LiveWeights
from absa_engine.models.transformer import Transformer
from tests.builders import TEXTS, engine_for, tiny_model, with_lora

SHORT = Options(max_new_tokens=24)
MIXED = [
    (Greedy(), SHORT),
    (Sample(top_k=9), replace(SHORT, seed=4, constraint="none")),
    (Beam(3), replace(SHORT, constraint="tokens", max_new_tokens=11)),
    (Hybrid(threshold=0.0, entropy="vocabulary"), SHORT),
    (SelfConsistency(3, temperature=2.0), replace(SHORT, seed=7)),
    (Consensus(0.1), SHORT),
]


@pytest.fixture(params=["t5", "llama"])
def model(request):
    return tiny_model(request.param)


@pytest.fixture
def engine(model):
    return engine_for(model)


@pytest.fixture
def loop(model):
    with torch.no_grad():
        yield Loop(LiveWeights(model, graphs=False).current_runner(), AnswerMemory())


def request_for(engine, text, strategy=None, options=SHORT):
    [prompt] = engine.runtime.prompts([text], None, options, None)
    return Request(prompt, strategy or Greedy(), options)


def finish(loop, requests):
    while not all(request.has_ended for request in requests):
        loop.step()
    return [request.result and request.result.token_ids for request in requests]


def alone(engine, request):
    twin = replace(request)
    engine.runtime.loop.run([twin])
    return twin.result.token_ids


def answers(engine, texts, **options):
    found = engine.extract(texts, split=False, **{"max_new_tokens": 24} | options)
    return [prediction.token_ids for prediction in found]


def test_requests_with_their_own_options_join_a_running_batch(engine, loop, lane_counts):
    requests = [request_for(engine, TEXTS[n % 3], *MIXED[n]) for n in range(len(MIXED))]
    for request in requests:
        loop.add(request)
        loop.step()
    together = finish(loop, requests)
    assert max(lane_counts) >= len(requests)
    assert together == [alone(engine, request) for request in requests]


def test_step_returns_each_request_once_as_it_ends(engine, loop):
    loop.add(*(requests := [request_for(engine, text) for text in TEXTS]))
    ended = [request for _ in range(30) for request in loop.step()]
    assert sorted(ended, key=requests.index) == requests


def test_abort_frees_a_requests_slots_and_harms_no_other(engine, loop):
    options = replace(SHORT, batch_size=2)
    running, kept, waiting = (request_for(engine, t, Beam(3), options) for t in TEXTS[:3])
    for request in (running, kept, waiting):
        loop.add(request)
    loop.step(), loop.step()
    slots = loop.runner.cache.slots
    before = slots.used
    loop.abort(running), loop.abort(waiting)
    assert slots.used < before
    assert finish(loop, [kept]) == [alone(engine, kept)]
    assert loop.step() == []
    assert not running.has_ended
    assert not waiting.has_ended
    slots.forget_prefix()
    assert slots.used == 0


@dataclass(frozen=True)
class Broken(Greedy):
    def decode(self, context, lane):
        yield [lane, lane.fork()]
        raise KeyError("broken")


def test_a_strategy_that_raises_fails_its_request_alone(engine, loop):
    good, bad = request_for(engine, TEXTS[0]), request_for(engine, TEXTS[1], Broken())
    loop.add(good, bad)
    assert finish(loop, [good, bad]) == [alone(engine, good), None]
    assert isinstance(bad.error, KeyError)
    loop.runner.cache.slots.forget_prefix()
    assert loop.runner.cache.slots.used == 0


@pytest.mark.parametrize(("token", "error"), [(10**6, IndexError), (31_000, ValueError)])
@pytest.mark.parametrize("row", [0, 2])
def test_a_prompt_that_breaks_the_forward_fails_alone(model, engine, loop, token, error, row):
    """One token has no embedding, and the other's is NaN."""
    model.get_input_embeddings().weight.data[31_000] = torch.nan
    requests = [request_for(engine, text) for text in TEXTS]
    prompt, part = requests[row].prompt, "source" if model.config.is_encoder_decoder else "prefix"
    requests[row].prompt = prompt._replace(**{part: (token, *getattr(prompt, part))})
    for request in requests:
        loop.add(request)
    found = finish(loop, requests)
    assert isinstance(requests.pop(row).error, error)
    del found[row]
    assert found == [alone(engine, request) for request in requests]


def test_a_lone_call_gets_its_error_at_once(engine, monkeypatch):
    attempts = []
    monkeypatch.setattr(Runner, "step", lambda *_: attempts.append(1) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        answers(engine, TEXTS)
    assert len(attempts) == 1


def test_a_small_call_does_not_wait_for_a_large_one(engine, loop):
    options = replace(SHORT, batch_size=4, max_new_tokens=8)
    loop.add(*(large := [request_for(engine, f"soup {n}", None, options) for n in range(40)]))
    loop.step()
    loop.add(small := request_for(engine, TEXTS[0], None, options))
    finish(loop, [small])
    assert sum(request.has_ended for request in large) < 12


def test_a_prompt_shares_its_prefix_with_one_that_came_before(monkeypatch):
    engine = engine_for(model := tiny_model("llama"), template="llm")
    loop, fed, forward = (
        Loop(LiveWeights(model, graphs=False).current_runner(), AnswerMemory()),
        [],
        Transformer.forward,
    )
    first, second = (request_for(engine, text) for text in TEXTS[:2])
    expected = alone(engine, second)
    monkeypatch.setattr(
        Transformer, "forward", lambda *given: fed.append(len(given[1].tokens)) or forward(*given)
    )
    with torch.no_grad():
        for request in (first, second):
            loop.add(request)
            loop.step()
        assert fed[1] < fed[0] / 3
        assert finish(loop, [second]) == [expected]


def wait_for_calls(engine, count):
    deadline = time.monotonic() + 60
    while len(engine.runtime.loop._calls) != count:
        assert time.monotonic() < deadline
        time.sleep(0.001)


def before_steps(monkeypatch, *actions):
    """Runs one action before each of the next steps, in the thread that runs the step."""
    step, waiting = Runner.step, iter(actions)
    monkeypatch.setattr(Runner, "step", lambda *given: (next(waiting, int)(), step(*given)))


def test_calls_from_threads_share_their_steps(engine, lane_counts, monkeypatch):
    texts = [f"The soup was {n} degrees." for n in range(16)]
    expected, steps = answers(engine, texts), len(lane_counts)
    before_steps(monkeypatch, partial(wait_for_calls, engine, len(texts)))
    with ThreadPoolExecutor(len(texts)) as pool:
        assert list(pool.map(lambda text: answers(engine, [text])[0], texts)) == expected
    assert max(lane_counts[steps:]) == len(texts)
    assert len(lane_counts) - steps < 2 * steps


def interrupt():
    raise KeyboardInterrupt


def test_interrupting_the_thread_that_runs_the_steps_harms_no_other(engine, monkeypatch):
    expected, other = answers(engine, TEXTS[1:], strategy=Sample()), []
    with ThreadPoolExecutor(1) as pool:

        def let_another_join():
            other.append(pool.submit(answers, engine, TEXTS[1:], strategy=Sample()))
            wait_for_calls(engine, 2)

        before_steps(monkeypatch, let_another_join, int, interrupt)
        with pytest.raises(KeyboardInterrupt):
            answers(engine, TEXTS[:1])
        assert other[0].result() == expected


def test_interrupting_a_waiting_thread_aborts_its_requests(engine, lane_counts, monkeypatch):
    expected, wait_for = answers(engine, TEXTS[:1], constraint="none"), Condition.wait_for
    driving, joined = Event(), Barrier(2)

    def interrupted(condition, predicate):
        if current_thread() is main_thread():
            condition.release()
            joined.wait(60)
            condition.acquire()
            interrupt()
        wait_for(condition, predicate)

    lane_counts.clear()
    engine.forget_answers()
    monkeypatch.setattr(
        engine.runtime.loop._changed, "wait_for", partial(interrupted, engine.runtime.loop._changed)
    )
    before_steps(
        monkeypatch,
        lambda: (driving.set(), wait_for_calls(engine, 2)),
        lambda: (joined.wait(60), wait_for_calls(engine, 1)),
    )
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(answers, engine, TEXTS[:1], constraint="none")
        driving.wait(60)
        with pytest.raises(KeyboardInterrupt):
            answers(engine, TEXTS[1:3])
        assert first.result() == expected
    assert lane_counts[:4] == [1, 3, 1, 1]


def test_a_call_that_joins_reads_the_model_as_it_is_then(model, monkeypatch):
    engine, other = engine_for(model := with_lora(model)), []
    adapted = answers(engine, TEXTS[:1])
    with ThreadPoolExecutor(1) as pool:

        def change_the_model_and_join():
            model.base_model.disable_adapter_layers()
            other.append(pool.submit(answers, engine, TEXTS[:1]))
            wait_for_calls(engine, 2)

        before_steps(monkeypatch, int, change_the_model_and_join)
        answers(engine, TEXTS[1:2])
        assert other[0].result() == answers(engine, TEXTS[:1]) != adapted


def test_many_threads_with_bad_calls_among_them(engine):
    engine.runtime.freeze()
    calls = [(TEXTS[n % 3 : 3], {"strategy": MIXED[n % 6][0], "seed": n}) for n in range(12)]
    expected = [answers(engine, texts, **options) for texts, options in calls]
    bad_calls = [(TEXTS, {"strategy": Broken()}), (["a " * 5000], {})] * 2
    with ThreadPoolExecutor(8) as pool:
        futures = [
            pool.submit(answers, engine, texts, **options)
            for texts, options in calls[:3] + bad_calls + calls[3:]
        ]
    assert [future.result() for future in futures[:3] + futures[7:]] == expected
    assert [type(future.exception()).__name__ for future in futures[3:5]] == [
        "KeyError",
        "BadTextError",
    ]


def test_an_interrupt_as_a_call_leaves_does_not_block_the_next(engine, monkeypatch):
    expected, shared = answers(engine, TEXTS[:1]), engine.runtime.loop
    attempts = iter([lambda _: interrupt(), shared._leave])
    with monkeypatch.context() as patch:
        patch.setattr(shared, "_leave", lambda call: next(attempts)(call))
        with pytest.raises(KeyboardInterrupt):
            answers(engine, TEXTS[:1])
    assert shared._driver is None
    assert answers(engine, TEXTS[:1]) == expected
