"""FitNets (Romero et al., 2015): predict the teacher's features from the student's."""

from torch import Tensor
from torch.nn import functional

from workbench.distill.hints.projector import Projected


class FitNet(Projected):
    def compare(self, projected: Tensor, teacher: Tensor) -> Tensor:
        return functional.mse_loss(projected, teacher)
