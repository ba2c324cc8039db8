"""The last linear layer of a network."""

import torch
from torch import nn

Head = nn.Linear | nn.Conv2d


def linear_layers(network: nn.Module) -> dict[str, Head]:
    """Each layer that could be a head: linear, or a 1×1 convolution."""
    return {
        path: module
        for path, module in network.named_modules()
        if isinstance(module, nn.Linear)
        or (isinstance(module, nn.Conv2d) and module.kernel_size == (1, 1) and module.groups == 1)
    }


def resize_head(network: nn.Module, path: str, count: int) -> Head:
    """Give a head `count` outputs, all with zero weights."""
    head = linear_layers(network)[path]
    trainable = head.weight.requires_grad
    head.weight = nn.Parameter(head.weight.new_zeros(count, *head.weight.shape[1:]), trainable)
    if head.bias is not None:
        head.bias = nn.Parameter(torch.zeros(count).to(head.bias), trainable)
    if isinstance(head, nn.Linear):
        head.out_features = count
    else:
        head.out_channels = count
    return head
