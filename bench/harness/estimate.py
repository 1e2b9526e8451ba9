"""How two sides compare, and how sure that is."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from .bench import Figures

STUDENT = [12.71, 4.3, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.2, 2.18, 2.16, 2.14, 2.13, 2.12, 2.11, 2.1]
"""Student's t for a two-sided 95% interval, from one degree of freedom upwards. The last errs wide for the rest."""


@dataclass
class Estimate:
    value: float
    low: float
    high: float
    runs: int
    doubt: float
    """Half the interval's width, as a fraction. One run gives an endless interval."""


def _mean(values: Sequence[float]) -> tuple[float, float]:
    """The mean, and half the width of its interval."""
    if len(values) == 1:
        return values[0], math.inf
    student = STUDENT[min(len(values) - 1, len(STUDENT)) - 1]
    return statistics.fmean(values), student * statistics.stdev(values) / math.sqrt(len(values))


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    """Each run is set against the other side's run of the same round, which cancels the machine's slow spells."""
    mean, half = _mean([math.log(left / right) for left, right in zip(ours, theirs, strict=True)])
    return Estimate(math.exp(mean), math.exp(mean - half), math.exp(mean + half), len(ours), math.expm1(half))


def difference(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    mean, half = _mean([left - right for left, right in zip(ours, theirs, strict=True)])
    return Estimate(mean, mean - half, mean + half, len(ours), half / statistics.fmean(ours))


def medians(runs: Sequence[Figures]) -> Figures:
    return {name: statistics.median(figures[name] for figures in runs) for name in runs[0]}
