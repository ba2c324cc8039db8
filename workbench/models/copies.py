"""Copying a user's network."""

import copy

from torch import Tensor, nn

from workbench.errors import WorkbenchError, first_line
from workbench.models.taps import differentiable


def private_copy(network: nn.Module, shares_weights: bool = False) -> nn.Module:
    # A model may keep tensors from its last forward pass, which can't be copied with their graph.
    kept = (value for module in network.modules() for value in vars(module).values())
    ready = {id(value): value.detach().clone() for value in kept if isinstance(value, Tensor)}
    ready |= {id(one): one for one in network.parameters() if shares_weights}
    try:
        with differentiable():
            return copy.deepcopy(network, ready)
    except Exception as error:
        raise WorkbenchError(
            f"The {type(network).__name__} can't be copied ({first_line(error)}); build a fresh "
            "one and load the weights into that."
        ) from error
