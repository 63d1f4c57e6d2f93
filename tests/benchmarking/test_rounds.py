"""On a made-up clock, so nothing here depends on the machine's speed."""

import random
from types import SimpleNamespace

import pytest

from absa_engine.benchmarking import rounds
from absa_engine.benchmarking.ratios import ratio_of
from absa_engine.benchmarking.rounds import Budget, Timed, in_rounds, singly, take_turns


@pytest.fixture
def contender(monkeypatch):
    """Makes a contender from a function that gives its seconds on an input."""
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(rounds, "time", clock)
    monkeypatch.setattr(rounds, "gc", SimpleNamespace(collect=int))

    def make(seconds_on):
        def call(given, run):
            clock.now += (seconds := seconds_on(given))
            return Timed(seconds, run)

        return call

    return make


def ratio(turns):
    baseline, other = ([turn.seconds for turn in side] for side in turns)
    return ratio_of(other, baseline)


@pytest.mark.parametrize(("spread", "stalls"), [(0.01, 0), (0.08, 0), (0.05, 0.1), (0.4, 0.3)])
def test_intervals_hold_the_true_ratio_though_rounds_stop_when_tight(contender, spread, stalls):
    rng, held, true_ratio = random.Random(0), 0, 1.3

    def noisy(factor):
        return contender(
            lambda size: (
                size * factor * rng.lognormvariate(0, spread) * (1 + (rng.random() < stalls))
            )
        )

    for _ in range(400):
        turns = in_rounds([noisy(1), noisy(true_ratio)], [1.0, 0.5], Budget(seconds=60))
        low, high = ratio(turns).interval
        held += low <= true_ratio <= high
    assert held >= 380


def test_a_quiet_machine_stops_early_and_a_noisy_one_at_the_budget(contender):
    rng = random.Random(0)
    steady, noisy = contender(lambda _: 1), contender(lambda _: rng.uniform(0.2, 1.8))
    quiet = in_rounds([steady, steady], [None], Budget())
    assert len(quiet[0]) == 6
    assert len(in_rounds([steady, steady], [None], Budget(), least_runs=9)[0]) == 9
    loud = in_rounds([steady, noisy], [None], Budget(seconds=50))
    assert 45 < sum(turn.seconds for side in loud for turn in side) < 52
    assert ratio(quiet).is_within(0.05)
    assert not ratio(loud).is_within(0.05)


def test_only_whole_runs_are_made_and_at_least_one(contender):
    steady = contender(lambda _: 1)
    for budget, runs in [(Budget(seconds=0.1), [0] * 3), (Budget(runs=2), [0] * 3 + [1] * 3)]:
        assert [turn.result for turn in in_rounds([steady], "abc", budget)[0]] == runs


def test_a_machine_that_slows_down_favours_no_contender(contender):
    calls = iter(range(100, 1000))
    drifting = contender(lambda _: next(calls))
    totals = zip(*(take_turns([drifting] * 3, None, number) for number in range(6)), strict=True)
    assert len({sum(turn.seconds for turn in side) for side in totals}) == 1


def test_a_ratio_is_that_of_the_totals():
    assert ratio_of([30, 1], [10, 1]).value == pytest.approx(31 / 11)
    assert str(ratio_of([3], [2])) == "1.50x (no interval)"
    assert str(ratio_of([3, 6], [2, 4])) == "1.50x (1.50 to 1.50)"


def test_single_calls_stop_when_their_time_is_spent(contender):
    steady = contender(lambda _: 1)
    assert [len(singly([steady], range(50), seconds)[0]) for seconds in (1, 20.5, 99)] == [
        10,
        21,
        50,
    ]


@pytest.mark.parametrize(
    "settings", [{"runs": 0}, {"seconds": 0}, {"within": 5}, {"runs": 2, "seconds": 9}]
)
def test_a_bad_budget_is_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Budget(**settings)
