"""The soft-label losses, one to a file.

Each takes the student's and the teacher's log soft labels (images × classes) and each image's
class, and gives a loss per image. The objective multiplies that by T², and takes the mean.
"""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from workbench.distill.losses.dist import dist
from workbench.distill.losses.dkd import dkd
from workbench.distill.losses.kd import kd

LossFunction = Callable[[Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class SoftLoss:
    function: LossFunction
    per_image: bool = True
    """False if an image's loss depends on the rest of its batch."""


SOFT_LOSSES = {
    "kd": SoftLoss(kd),
    "dkd": SoftLoss(dkd),
    "dist": SoftLoss(dist, per_image=False),
}
