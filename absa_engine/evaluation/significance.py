"""How far F1 depends on the choice of texts. The text is the unit that is resampled."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from absa_engine.metrics import Comparison

RESAMPLES = 10_000
_AT_ONCE = 100


@dataclass(frozen=True)
class Difference:
    """The second system's F1 minus the first's."""

    f1: float
    interval: tuple[float, float]  # 95%, by a paired bootstrap
    p_value: float  # two-sided, by approximate randomisation


def f1_interval(comparison: Comparison, seed: int = 0) -> tuple[float, float]:
    """The 95% percentile bootstrap interval."""
    return _middle(_f1(_bootstrap(_counts(comparison), seed)))


def paired_test(first: Comparison, second: Comparison, seed: int = 0) -> Difference:
    if [(one.text, one.gold) for one in first.pairs] != [
        (one.text, one.gold) for one in second.pairs
    ]:
        raise ValueError("A paired test needs the same gold and the same task on both sides.")
    a, b = _counts(first), _counts(second)
    observed = float(_f1(b.sum(0)) - _f1(a.sum(0)))
    generator, as_large = np.random.default_rng(seed), 0
    for _ in range(RESAMPLES // _AT_ONCE):
        moved = generator.integers(2, size=(_AT_ONCE, len(a))) @ (b - a)
        swapped = _f1(b.sum(0) - moved) - _f1(a.sum(0) + moved)
        as_large += int((abs(swapped) >= abs(observed) - 1e-9).sum())
    totals = _bootstrap(np.hstack([a, b]), seed)
    interval = _middle(_f1(totals[:, 3:]) - _f1(totals[:, :3]))
    return Difference(observed, interval, (as_large + 1) / (RESAMPLES + 1))


def _counts(comparison: Comparison) -> NDArray[np.float64]:
    if not comparison.pairs:
        raise ValueError("There are no texts to score.")
    return np.array([pair.counts for pair in comparison.pairs], dtype=float)


def _bootstrap(counts: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
    """Each resample's totals. Texts with equal counts are drawn as one kind, which is faster."""
    kinds, sizes = np.unique(counts, axis=0, return_counts=True)
    draws = np.random.default_rng(seed).multinomial(len(counts), sizes / len(counts), RESAMPLES)
    return draws @ kinds


def _f1(totals: NDArray[np.float64]) -> NDArray[np.float64]:
    return 200 * totals[..., 0] / np.maximum(totals[..., 1] + totals[..., 2], 1)


def _middle(values: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.percentile(values, [2.5, 97.5])
    return float(low), float(high)
