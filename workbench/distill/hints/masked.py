"""Match only the teacher's strongest activations."""

import numpy as np
import torch
from torch import Tensor

from workbench.distill.hints.projector import Projected


class Masked(Projected):
    """Mean squared error where the teacher is above a threshold.

    That is a `percentile` of the layer's activations on the seeded images that the projector is
    fitted on or, given `sigmoid`, the activation whose sigmoid has that value.
    """

    when_undefined = "its mask is empty; lower its threshold, or use the method 'gradcam'"
    threshold: Tensor

    def __init__(
        self,
        student_channels: int,
        teacher_channels: int,
        percentile: float = 95,
        sigmoid: float | None = None,
    ) -> None:
        super().__init__(student_channels, teacher_channels)
        if not (0 <= percentile <= 100 and (sigmoid is None or 0 < sigmoid < 1)):
            raise ValueError("percentile runs from 0 to 100, and sigmoid from 0 to 1")
        self._percentile = percentile if sigmoid is None else None
        self.register_buffer("threshold", torch.tensor(sigmoid or 0.5).logit())

    def fit(self, student: Tensor, teacher: Tensor) -> None:
        super().fit(student, teacher)
        if self._percentile is not None:
            self.threshold.fill_(float(np.percentile(teacher.cpu().numpy(), self._percentile)))

    def compare(self, projected: Tensor, teacher: Tensor) -> Tensor:
        mask = teacher > self.threshold
        return (projected - teacher)[mask].square().mean()  # if empty, NaN with no gradient
