"""What a linear rule can read from a few features, judged on images that it has not seen."""

import numpy as np

FOLDS = 5


def folds(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """Masks that share out each class evenly."""
    turn = np.argsort(np.argsort(labels, kind="stable")) % count
    return [turn == number for number in range(count)]


def linear_answers(features: np.ndarray, labels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The classes of `others`, by a linear discriminant with a little shrinkage."""
    known, rows, counts = np.unique(labels, return_inverse=True, return_counts=True)
    centre, scale = features.mean(0), features.std(0) + 1e-9
    scaled = ((features - centre) / scale).astype(float)
    means = np.zeros((len(known), scaled.shape[1]))
    np.add.at(means, rows, scaled / counts[rows, None])
    within = scaled - means[rows]
    weights = np.linalg.solve(within.T @ within / len(labels) + 0.02 * np.eye(len(scale)), means.T)
    biases = np.log(counts) - (means.T * weights).sum(0) / 2
    return known[((others - centre) / scale @ weights + biases).argmax(1)]


def cross_validated(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each image's class, by a rule fitted without it."""
    answers = np.zeros_like(labels)
    for held in folds(labels, FOLDS):
        answers[held] = linear_answers(features[~held], labels[~held], features[held])
    return answers
