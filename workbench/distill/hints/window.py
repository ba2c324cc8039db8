"""Have a peak near each of the teacher's, though not on the very same cell."""

from torch import Tensor
from torch.nn import functional

from workbench.distill.hints.base import HintLoss

TEACHER_PEAK, STUDENT_PEAK, REACH = 0.8, 0.6, 2


class Window(HintLoss):
    """The hinge is averaged over each image's peak cells, and then over the images."""

    reads = "attention"
    compares_positions = True
    smallest_grid = REACH + 2  # below that, every window holds the student's own peak

    def forward(self, student: Tensor, teacher: Tensor) -> Tensor:
        peaks = (_from_0_to_1(teacher) > TEACHER_PEAK).flatten(1)
        nearby = functional.max_pool2d(_from_0_to_1(student), 2 * REACH + 1, 1, REACH).flatten(1)
        shortfall = (STUDENT_PEAK - nearby).relu()
        return ((shortfall * peaks).sum(1) / peaks.sum(1).clamp_min(1)).mean()


def _from_0_to_1(maps: Tensor) -> Tensor:
    raised = maps - maps.amin((2, 3), keepdim=True)
    return raised / raised.amax((2, 3), keepdim=True).clamp_min(1e-12)
