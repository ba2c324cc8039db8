"""Each image's own gradient of a layer's weights, from a batch's inputs and output gradients.

A gradient is a sum over positions of outer products. Where positions are few and weights are many,
its norm comes more cheaply from two Gram matrices, and the gradient itself is never formed.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

FEW_POSITIONS = 256
"""Up to here, a convolution's gradients come quicker as matrix products of its patches."""
GRAM_SHARE = 0.3
"""Gram matrices are used if they add less than this to the cost of the batch's gradient."""


def gram_pays(positions: int, weight: Tensor) -> bool:
    outputs, inputs = len(weight), weight[0].numel()
    return positions * (inputs + outputs) < GRAM_SHARE * inputs * outputs


def by_gram(inputs: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
    """From images × positions × channels: each image's squared norm, and the summed gradient."""
    squares = ((inputs @ inputs.mT) * (gradients @ gradients.mT)).sum((1, 2))
    return squares, gradients.flatten(0, 1).T @ inputs.flatten(0, 1)


def of_convolution(
    inputs: Tensor, gradients: Tensor, images: int, weight: Tensor, **geometry: Any
) -> Iterator[Tensor]:
    for one, gradient in zip(inputs.chunk(images), gradients.chunk(images), strict=True):
        yield conv2d_weight(one, weight.shape, gradient, **geometry)


def patches(inputs: Tensor, kernel: torch.Size, stride: Any, padding: Any, dilation: Any) -> Tensor:
    """What a convolution sees: images × rows × columns × the kernel's two sides × channels."""
    stride, padding, dilation = (
        (one, one) if isinstance(one, int) else (one[0], one[-1])
        for one in (stride, padding, dilation)
    )
    windows = inputs.permute(0, 2, 3, 1)
    if any(padding):
        windows = functional.pad(windows, (0, 0, padding[1], padding[1], padding[0], padding[0]))
    for axis in (0, 1):
        windows = windows.unfold(axis + 1, dilation[axis] * (kernel[axis] - 1) + 1, stride[axis])
    return windows[..., :: dilation[0], :: dilation[1]].permute(0, 1, 2, 4, 5, 3)
