"""Attention transfer (Zagoruyko and Komodakis, 2017): be active where the teacher is."""

from torch import Tensor
from torch.nn import functional

from workbench.distill.hints.base import HintLoss


class Attention(HintLoss):
    """The squared distance of the L2-normalised attention maps, averaged over images.

    The authors' code also averages over cells; that is a constant, which hint scaling removes.
    """

    reads = "attention"
    compares_positions = True

    def forward(self, student: Tensor, teacher: Tensor) -> Tensor:
        ours, theirs = (functional.normalize(maps.flatten(1)) for maps in (student, teacher))
        return (ours - theirs).square().sum(1).mean()
