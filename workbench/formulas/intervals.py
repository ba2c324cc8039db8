"""95% intervals for accuracies and their differences."""

from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist

import numpy as np

Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def proportion(hits: np.ndarray) -> Estimate:
    """The share of true values, with Wilson's interval."""
    count, share = len(hits), float(hits.mean())
    centre = share + Z**2 / (2 * count)
    reach = Z * sqrt(share * (1 - share) / count + Z**2 / (4 * count**2))
    scale = 1 + Z**2 / count
    return Estimate(share, max(0.0, (centre - reach) / scale), min(1.0, (centre + reach) / scale))


def paired_difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    """How much more often `first` is true on the same images, with Bonett and Price's interval.

    It adds one image to each kind of disagreement, so it keeps a width when none disagree.
    """
    wins, losses = int((first & ~second).sum()), int((~first & second).sum())
    count = len(first) + 2
    won, lost = (wins + 1) / count, (losses + 1) / count
    reach = Z * sqrt((won + lost - (won - lost) ** 2) / count)
    low, high = max(-1.0, won - lost - reach), min(1.0, won - lost + reach)
    return Estimate((wins - losses) / len(first), low, high)
