"""The Gaussian mechanism's exact account (Balle and Wang, 2018).

Noise of deviation σ on a vector that one record can move by Δ at most is described by μ = Δ / σ
alone, and n such releases together are one with √n · μ.
"""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr


def delta_at(epsilon: float, mu: float) -> float:
    return ndtr(mu / 2 - epsilon / mu) - math.exp(epsilon + log_ndtr(-mu / 2 - epsilon / mu))


def epsilon_for(mu: float, delta: float) -> float:
    if delta_at(0, mu) <= delta:
        return 0.0
    return brentq(lambda epsilon: delta_at(epsilon, mu) - delta, 0, mu * (mu + 40))


def mu_for(epsilon: float, delta: float) -> float:
    return brentq(lambda mu: delta_at(epsilon, mu) - delta, delta, 40 + epsilon, xtol=1e-14)


def nearest_distributions(values: np.ndarray) -> np.ndarray:
    """For each row, the nearest one of shares that sum to 1. Clipping would flatten it instead."""
    descending = -np.sort(-values)
    excess = (descending.cumsum(1) - 1) / np.arange(1, values.shape[1] + 1)
    return np.maximum(values - excess.max(1, keepdims=True), 0)
