"""DIST (Huang et al., 2022): keep the teacher's rankings, not its exact probabilities."""

from torch import Tensor
from torch.nn import functional


def dist(student: Tensor, teacher: Tensor, classes: Tensor) -> Tensor:
    ours, theirs = student.exp(), teacher.exp()
    return (1 - _pearson(ours, theirs)) + (1 - _pearson(ours.T, theirs.T)).mean()


def _pearson(first: Tensor, second: Tensor) -> Tensor:
    a, b = (rows - rows.mean(1, keepdim=True) for rows in (first, second))
    return functional.cosine_similarity(a, b)
