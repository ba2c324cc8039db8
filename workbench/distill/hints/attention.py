"""Attention transfer (Zagoruyko and Komodakis, 2017): be active where the teacher is."""

from torch import Tensor
from torch.nn import functional

from workbench.distill.hints.base import HintLoss, on_one_grid
from workbench.formulas.cam import attention


def attention_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """The squared distance of the L2-normalised attention maps, averaged over images.

    The authors' code also averages over cells; that is a constant, which hint scaling removes.
    """
    maps = on_one_grid(attention(student)[:, None], attention(teacher)[:, None])
    ours, theirs = (functional.normalize(one.flatten(1)) for one in maps)
    return (ours - theirs).square().sum(1).mean()


class Attention(HintLoss):
    compares_positions = True

    def forward(self, student: Tensor, teacher: Tensor) -> Tensor:
        return attention_loss(student, teacher)
