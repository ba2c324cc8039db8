"""Whether a model is right as often as it is sure."""

import numpy as np

from workbench.formulas.intervals import Estimate, resampled

BIN_COUNT = 15


def confidence_bins(confidence: np.ndarray) -> list[np.ndarray]:
    """The images of each equal-count bin, from least to most confident."""
    order = np.argsort(confidence, kind="stable")
    return np.array_split(order, min(BIN_COUNT, len(order)))


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The gap between confidence and accuracy in each bin, averaged over the images."""
    gaps = [abs((confidence[rows] - correct[rows]).sum()) for rows in confidence_bins(confidence)]
    return float(sum(gaps) / len(confidence))


def calibration_estimate(confidence: np.ndarray, correct: np.ndarray) -> Estimate:
    """With the bootstrap's spread around the error itself, since resampling only adds to it."""
    found = resampled(np.stack([confidence, correct], 1), lambda rows: calibration_error(*rows.T))
    reach = (found.high - found.low) / 2
    return Estimate(found.value, max(0.0, found.value - reach), min(1.0, found.value + reach))


def calibrating_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The T of least log loss. Labels are smoothed by one image, so that it stays finite."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    spread, doubt = float(logits.std(1).mean()) or 1.0, 1 / (len(labels) + 2)

    def loss(power: float) -> float:
        log_p = log_softmax(logits / (spread * np.exp(power)), 1)
        return -(1 - doubt) * log_p[np.arange(len(labels)), labels].mean() - doubt * log_p.mean()

    return spread * float(np.exp(minimize_scalar(loss, bounds=(-5, 5), method="bounded").x))
