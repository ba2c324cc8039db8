"""How large a network is, and how much arithmetic one image takes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from workbench.models.classifier import Classifier


def parameter_count(classifier: Classifier) -> int:
    return sum(parameter.numel() for parameter in classifier.network.parameters())


def stored_bytes(classifier: Classifier) -> int:
    tensors = classifier.network.state_dict().values()
    return sum(tensor.nbytes for tensor in tensors if isinstance(tensor, torch.Tensor))


def multiply_adds(classifier: Classifier) -> int:
    """In convolutions, linear layers and attention."""
    from torch.utils.flop_counter import FlopCounterMode

    def attention(query: torch.Size, key: torch.Size, value: torch.Size, *_: Any, **__: Any) -> int:
        return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])

    on_cpu = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention}
    blank = torch.zeros(1, classifier.preprocessing.depth, *classifier.preprocessing.size)
    counter = FlopCounterMode(display=False, custom_mapping=on_cpu)
    with unfused_attention(), torch.no_grad(), counter:
        classifier(blank)
    return counter.get_total_flops() // 2


@contextmanager
def unfused_attention() -> Iterator[None]:
    """nn.MultiheadAttention's fused path is one opaque operation, which no tool can look into."""
    fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fused)
