"""95% intervals for accuracies, their differences, and other figures."""

from collections.abc import Callable
from dataclasses import dataclass
from math import hypot, sqrt
from statistics import NormalDist

import numpy as np

Z = NormalDist().inv_cdf(0.975)
RESAMPLES = 400


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def in_points(self, images: str = "") -> str:
        """A difference of accuracies in words, with any `images` that it was measured on."""
        value, low, high = (f"{100 * one:+.1f}" for one in (self.value, self.low, self.high))
        return f"{value} points{images and f' on {images}'} (95% interval {low} to {high})"

    def __sub__(self, other: "Estimate") -> "Estimate":
        """For independent estimates; of two Wilson intervals, it is Newcombe's."""
        gap = self.value - other.value
        below = hypot(self.value - self.low, other.high - other.value)
        return Estimate(
            gap, gap - below, gap + hypot(self.high - self.value, other.value - other.low)
        )


def proportion(hits: np.ndarray) -> Estimate:
    """The share of true values, with Wilson's interval."""
    count, share = len(hits), float(hits.mean())
    centre = share + Z**2 / (2 * count)
    reach = Z * sqrt(share * (1 - share) / count + Z**2 / (4 * count**2))
    scale = 1 + Z**2 / count
    low, high = np.clip(
        [(centre - reach) / scale, (centre + reach) / scale], [0, share], [share, 1]
    )
    return Estimate(share, float(low), float(high))


def paired_difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    """How much more often `first` is true on the same images, with Bonett and Price's interval.

    It adds one image to each kind of disagreement, so it keeps a width when none disagree. An
    image's value may also be a share, such as that of several seeds which got it right.
    """
    differences = first.astype(float) - second
    padded = np.append(differences, [1, -1])
    centre, reach = float(padded.mean()), Z * sqrt(padded.var() / len(padded))
    return Estimate(float(differences.mean()), max(-1.0, centre - reach), min(1.0, centre + reach))


def difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    """How much more often `first` is true than `second`, on other images."""
    return proportion(first) - proportion(second)


def resampled(values: np.ndarray, statistic: Callable[[np.ndarray], float] = np.mean) -> Estimate:
    """Any statistic of the rows of `values`, with a seeded percentile bootstrap interval."""
    draw = np.random.default_rng(0)
    again = [statistic(draw.choice(values, len(values))) for _ in range(RESAMPLES)]
    low, high = np.quantile(again, [0.025, 0.975], method="nearest").tolist()
    return Estimate(float(statistic(values)), low, high)
