"""Linear CKA with the unbiased HSIC estimator.

Each layer is reduced to a *signature*, such that the dot product of two signatures is their HSIC.
Joining the signatures of several groups of images sums HSIC over the groups. So each model is
measured alone, and any two can be compared later without running either.
"""

import torch
from torch import Tensor

SMALLEST_GROUP = 4


def signature(gram: Tensor) -> Tensor:
    """The Gram matrix of one group of images, U-centred, flattened and scaled.

    Centre the features first: the estimate is the same, and float32 keeps its digits.
    """
    count = len(gram)
    gram = gram.to("cpu", torch.float64, copy=True).fill_diagonal_(0)
    means = gram.sum(0) / (count - 2)
    centred = gram - means[None] - means[:, None] + means.sum() / (count - 1)
    return centred.fill_diagonal_(0).flatten() / (count * (count - 3)) ** 0.5


def cka(first: Tensor, second: Tensor) -> Tensor:
    """Each row of signatures against each; NaN for a layer whose output never varies."""
    return first @ second.T / torch.outer(first.norm(dim=1), second.norm(dim=1))
