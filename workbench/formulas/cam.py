"""Maps of where a layer is active. Inputs are images × channels × height × width."""

from torch import Tensor


def gradcam(activations: Tensor, gradients: Tensor) -> Tensor:
    return (activations * gradients.mean((2, 3), keepdim=True)).sum(1).relu()


def attention(activations: Tensor) -> Tensor:
    return activations.square().mean(1)


CAM_METHODS = {"gradcam": gradcam}
