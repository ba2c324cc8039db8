"""The learned map from the student's channels to the teacher's."""

import torch
from torch import Tensor, nn

from workbench.distill.hints.base import HintLoss

RIDGE = 0.05


class Projected(HintLoss):
    """A hint that compares after a 1×1 convolution and batch norm on the student."""

    def __init__(self, student_channels: int, teacher_channels: int) -> None:
        super().__init__(student_channels, teacher_channels)
        self.convolution = nn.Conv2d(student_channels, teacher_channels, 1, bias=False)
        self.norm = nn.BatchNorm2d(teacher_channels)

    def compare(self, projected: Tensor, teacher: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, student: Tensor, teacher: Tensor) -> Tensor:
        return self.compare(self.norm(self.convolution(student)), teacher)

    @torch.no_grad()
    def fit(self, student: Tensor, teacher: Tensor) -> None:
        """Ridge regression, written into the convolution and the norm."""
        inputs, wanted = (grid.movedim(1, -1).flatten(0, 2).cpu() for grid in (student, teacher))
        centred = inputs - inputs.mean(0)
        gram = (centred.T @ centred).double()
        gram.diagonal().add_(RIDGE * gram.diagonal().mean() + 1e-12)
        weight = torch.linalg.solve(gram, (centred.T @ wanted).double()).float()
        projected = inputs @ weight
        variance = projected.var(0, correction=0)
        self.convolution.weight.copy_(weight.T[:, :, None, None])
        self.norm.load_state_dict(
            {
                "running_mean": projected.mean(0),
                "running_var": variance,
                "weight": (variance + self.norm.eps).sqrt(),
                "bias": wanted.mean(0),
            }
        )
