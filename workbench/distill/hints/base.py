"""What a hint method is."""

from torch import Tensor, nn
from torch.nn import functional


class HintLoss(nn.Module):
    """From the student's and the teacher's grids (images × channels × height × width), a loss."""

    compares_positions = False
    """Whether it only compares cells with each other, and so needs more than one."""

    def __init__(self, student_channels: int, teacher_channels: int) -> None:
        super().__init__()

    def fit(self, student: Tensor, teacher: Tensor) -> None:
        """Prepare any projector on a first batch, so that it doesn't start by teaching noise."""


def on_one_grid(student: Tensor, teacher: Tensor) -> tuple[Tensor, Tensor]:
    """Both averaged down to the coarser grid, which invents no detail."""
    grid = (min(student.shape[2], teacher.shape[2]), min(student.shape[3], teacher.shape[3]))
    first, second = (
        features if features.shape[2:] == grid else functional.adaptive_avg_pool2d(features, grid)
        for features in (student, teacher)
    )
    return first, second
