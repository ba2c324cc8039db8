"""Find the evidence for the class where the teacher finds it."""

from torch import Tensor

from workbench.distill.hints.base import HintLoss
from workbench.errors import WorkbenchError
from workbench.formulas.distributions import kl_divergence

EPSILON = 0.01
"""The share of an even map that is mixed into each, so that a cold cell has a logarithm."""


class GradCAM(HintLoss):
    """KL(teacher‖student) of the L1-normalised maps; an empty teacher map adds nothing."""

    reads = "gradcam"
    compares_positions = True

    def fit(self, student: Tensor, teacher: Tensor) -> None:
        if not teacher.any():
            raise WorkbenchError(
                "Every Grad-CAM of the hint's source layer is empty, as after a ViT's last block; "
                "choose an earlier layer."
            )

    def forward(self, student: Tensor, teacher: Tensor) -> Tensor:
        has_evidence = teacher.flatten(1).any(1)
        return (kl_divergence(_log_shares(teacher), _log_shares(student)) * has_evidence).mean()


def _log_shares(maps: Tensor) -> Tensor:
    cells = maps.flatten(1)
    shares = cells / cells.sum(1, keepdim=True).clamp_min(1e-12)
    return ((1 - EPSILON) * shares + EPSILON / cells.shape[1]).log()
