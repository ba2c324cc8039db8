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

    It adds one image to each kind of disagreement, so it keeps a width when none disagree. An
    image's value may also be a share, such as that of several seeds which got it right.
    """
    differences = first.astype(float) - second
    padded = np.append(differences, [1, -1])
    centre, reach = float(padded.mean()), Z * sqrt(padded.var() / len(padded))
    return Estimate(float(differences.mean()), max(-1.0, centre - reach), min(1.0, centre + reach))
