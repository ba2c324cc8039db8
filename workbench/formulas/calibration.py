"""Whether a model is right as often as it is sure."""

import numpy as np

BIN_COUNT = 15


def confidence_bins(confidence: np.ndarray) -> list[np.ndarray]:
    """The images of each equal-count bin, from least to most confident."""
    order = np.argsort(confidence, kind="stable")
    return np.array_split(order, min(BIN_COUNT, len(order)))


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The gap between confidence and accuracy in each bin, averaged over the images."""
    gaps = [abs((confidence[rows] - correct[rows]).sum()) for rows in confidence_bins(confidence)]
    return float(sum(gaps) / len(confidence))
