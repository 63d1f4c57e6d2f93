"""Confidence intervals and paired tests for F1. Both resample texts, not tuples.

Where tuples have numbers, F1 here is the continuous one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from absa_engine.metrics import Comparison

RESAMPLES = 10_000
_BATCH_ELEMENTS = 4_000_000  # resamples x texts in one batch, which bounds memory

_Array = NDArray[np.float64]


@dataclass(frozen=True)
class Difference:
    """The second system's F1 minus the first's."""

    f1: float
    interval: tuple[float, float]  # 95%, by a paired bootstrap
    p_value: float  # two-sided, by a paired permutation test


def f1_interval(comparison: Comparison, seed: int = 0) -> tuple[float, float]:
    """The 95% percentile bootstrap interval."""
    return _bootstrap(_counts(comparison), _f1, seed)


def paired_test(first: Comparison, second: Comparison, seed: int = 0) -> Difference:
    one, other = ([(p.text, p.gold) for p in side.pairs] for side in (first, second))
    if one != other or first.numbers != second.numbers:
        raise ValueError("A paired test needs the same gold and the same task on both sides.")
    counts = np.vstack([_counts(first), _counts(second)])
    observed = float(_f1_gain(counts.sum(1)))
    return Difference(observed, _bootstrap(counts, _f1_gain, seed), _p_value(counts, seed))


def f1_over_seeds(runs: Sequence[Comparison]) -> float:
    """Of the runs' tuples taken together."""
    return float(_f1(np.hstack(list(map(_counts, runs))).sum(1)))


def gain_interval(first: Sequence[Comparison], second: Sequence[Comparison]) -> tuple[float, float]:
    """Of the second's `f1_over_seeds` minus the first's, by a paired bootstrap at 95%.

    Each text has its own draws, so resampling texts covers the choice of seeds too.
    """
    means = [np.mean(list(map(_counts, runs)), axis=0) for runs in (first, second)]
    return _bootstrap(np.vstack(means), _f1_gain, seed=0)


def _counts(comparison: Comparison) -> _Array:
    """[2, texts]: the correct tuples, and the predicted plus the gold ones."""
    if not comparison.pairs:
        raise ValueError("There are no texts to score.")
    correct, predicted, gold = np.array([pair.counts for pair in comparison.pairs], dtype=float).T
    if comparison.numbers:
        correct = np.array(list(map(comparison.credit, comparison.pairs)), dtype=float)
    return np.stack([correct, predicted + gold])


def _f1(totals: _Array) -> _Array:
    """`totals` is [2, ...]: `_counts` summed over texts."""
    return 200 * totals[0] / np.maximum(totals[1], 1)


def _f1_gain(totals: _Array) -> _Array:
    """`totals` is [4, ...]: the first system's, then the second's."""
    return _f1(totals[2:]) - _f1(totals[:2])


def _bootstrap(
    counts: _Array, metric: Callable[[_Array], _Array], seed: int
) -> tuple[float, float]:
    from scipy.stats import bootstrap

    if (texts := counts.shape[1]) == 1:  # SciPy refuses a single observation
        return (value := float(metric(counts[:, 0]))), value
    low, high = bootstrap(
        (np.arange(texts),),
        lambda indices, axis: metric(np.stack([row[indices].sum(axis) for row in counts])),
        n_resamples=RESAMPLES,
        batch=max(_BATCH_ELEMENTS // texts, 1),
        vectorized=True,
        method="percentile",
        rng=seed,
    ).confidence_interval
    return float(low), float(high)


def _p_value(counts: _Array, seed: int) -> float:
    """How often swapping the systems' answers on random texts gives as large a difference."""
    from scipy.stats import permutation_test

    # SciPy loops over observations in Python, so it gets only the texts where a swap matters.
    changes = (counts[[2, 3, 0, 1]] - counts).T
    changes, totals = changes[changes.any(1)], counts.sum(1)
    if len(changes) < 2:  # a swap can at most change the sign of the difference
        return 1.0
    test = permutation_test(
        (np.ones(len(changes)),),  # SciPy flips the signs of a lone sample; -1 means "swapped"
        # Rounded, so that float error does not break a tie with the observed difference.
        lambda signs, axis: abs(_f1_gain((totals + (signs < 0) @ changes).T)).round(9),
        permutation_type="samples",
        n_resamples=RESAMPLES,
        batch=max(_BATCH_ELEMENTS // len(changes), 1),
        vectorized=True,
        alternative="greater",  # of the absolute difference, so the test is two-sided
        rng=seed,
    )
    return float(test.pvalue)
