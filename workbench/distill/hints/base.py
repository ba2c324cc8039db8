"""What a hint method is."""

from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Reading = Literal["features", "pooled", "attention", "gradcam"]


class HintLoss(nn.Module):
    """From the student's and the teacher's grids (images × channels × height × width), a loss.

    A hint's `options` arrive as further arguments of `__init__`.
    """

    reads: ClassVar[Reading] = "features"
    """What it is given of each layer; "attention" and "gradcam" are maps of one channel."""
    compares_positions: ClassVar[bool] = False
    """Whether it only compares cells with each other, and so needs more than one."""
    smallest_grid: ClassVar[int] = 1
    shares_grid: ClassVar[bool] = True
    """Whether it matches cell to cell; both grids then arrive at the coarser one's size."""
    per_image: ClassVar[bool] = True
    """False if an image's loss depends on the rest of its batch."""
    when_undefined: ClassVar[str] = ""
    """What it means, and what to do, when this loss alone is NaN."""

    def __init__(self, student_channels: int, teacher_channels: int) -> None:
        super().__init__()

    def fit(self, student: Tensor, teacher: Tensor) -> None:
        """Prepare any projector on a first batch, so that it doesn't start by teaching noise."""


def on_one_grid(student: Tensor, teacher: Tensor) -> tuple[Tensor, Tensor]:
    """Both averaged down to the coarser grid, which invents no detail."""
    grid = (min(student.shape[2], teacher.shape[2]), min(student.shape[3], teacher.shape[3]))
    return _averaged(student, grid), _averaged(teacher, grid)


def _averaged(features: Tensor, grid: tuple[int, int]) -> Tensor:
    if features.shape[2:] == grid:
        return features
    # Adaptive pooling as two matrices, since MPS has it only for grids that divide evenly.
    down, across = (
        functional.adaptive_avg_pool1d(torch.eye(side), cells).to(features)
        for side, cells in zip(features.shape[2:], grid, strict=True)
    )
    return down.T @ features @ across
