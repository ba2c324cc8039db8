"""Rise and fall with the teacher from cell to cell, at any level and scale."""

from torch import Tensor
from torch.nn import functional

from workbench.distill.hints.projector import Projected

FLAT = 1e-4
"""A window's variance below this share of the whole image's is taken for none."""


class Correlation(Projected):
    """1 − Pearson correlation per channel in 3×3 windows, which the border cuts short.

    A window in which the teacher is flat, as after a ReLU, has no correlation and is left out.
    """

    compares_positions = True

    def compare(self, projected: Tensor, teacher: Tensor) -> Tensor:
        ours, theirs = (grid - grid.mean((2, 3), keepdim=True) for grid in (projected, teacher))
        our_mean, their_mean = _local(ours), _local(theirs)
        covariance = _local(ours * theirs) - our_mean * their_mean
        our_variance = _local(ours.square()) - our_mean.square()
        their_variance = _local(theirs.square()) - their_mean.square()
        floor = FLAT * theirs.square().mean((1, 2, 3), keepdim=True) + 1e-12
        varies = their_variance > floor
        pearson = (
            covariance * our_variance.maximum(floor).rsqrt() / their_variance.maximum(floor).sqrt()
        )
        windows = varies.sum((1, 2, 3)).clamp_min(1)
        return (((1 - pearson) * varies).sum((1, 2, 3)) / windows).mean()


def _local(values: Tensor) -> Tensor:
    return functional.avg_pool2d(values, 3, 1, 1, count_include_pad=False)
