"""Maps of where a layer is active. Inputs are images × channels × height × width."""

import torch
from torch import Tensor


def _weighted(activations: Tensor, weights: Tensor) -> Tensor:
    return (activations * weights).sum(1).relu()


def gradcam(activations: Tensor, gradients: Tensor) -> Tensor:
    return _weighted(activations, gradients.mean((2, 3), keepdim=True))


def gradcam_plus_plus(activations: Tensor, gradients: Tensor) -> Tensor:
    """In the usual closed form, which takes the class's score to be exp(logit)."""
    squares, totals = gradients.square(), activations.sum((2, 3), keepdim=True)
    shares = (squares / (squares * (2 + totals * gradients) + 1e-6)).nan_to_num(0, 0, 0)
    return _weighted(activations, (shares * gradients.relu()).sum((2, 3), keepdim=True))


def hirescam(activations: Tensor, gradients: Tensor) -> Tensor:
    return _weighted(activations, gradients)


def xgradcam(activations: Tensor, gradients: Tensor) -> Tensor:
    totals = activations.sum((2, 3), keepdim=True) + 1e-7
    return _weighted(activations, (activations * gradients).sum((2, 3), keepdim=True) / totals)


def layercam(activations: Tensor, gradients: Tensor) -> Tensor:
    return _weighted(activations, gradients.relu())


def eigencam(activations: Tensor, gradients: Tensor) -> Tensor:
    """The first principal component, which knows no class. Its sign is arbitrary in the paper;
    here the more active cells are the positive ones."""
    cells = activations.flatten(2).mT.cpu()
    left, sizes, _ = torch.linalg.svd(cells - cells.mean(1, keepdim=True), full_matrices=False)
    component = left[..., 0] * sizes[:, :1]
    sign = (component * cells.norm(dim=2)).sum(1, keepdim=True).sign()
    return (component * sign).relu().unflatten(1, activations.shape[2:]).to(activations.device)


def attention(activations: Tensor) -> Tensor:
    return activations.square().mean(1)


CAM_METHODS = {
    "gradcam": gradcam,
    "gradcam++": gradcam_plus_plus,
    "hirescam": hirescam,
    "xgradcam": xgradcam,
    "layercam": layercam,
    "eigencam": eigencam,
}
"""Those that one pass gives together."""
