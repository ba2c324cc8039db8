"""Find the same images alike as the teacher does."""

from torch import Tensor
from torch.nn import functional

from workbench.distill.hints.base import HintLoss


class CKA(HintLoss):
    """1 − centred linear CKA over the batch.

    The Layers tab's unbiased estimator needs four images and can leave 0 to 1, so it is no loss.
    """

    shares_grid = False
    per_image = False

    def forward(self, student: Tensor, teacher: Tensor) -> Tensor:
        return 1 - functional.cosine_similarity(_gram(student), _gram(teacher), 0)


def _gram(features: Tensor) -> Tensor:
    centred = (features - features.mean(0)).flatten(1)
    return (centred @ centred.T).flatten() / centred.shape[1]
