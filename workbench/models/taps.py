"""Reading layers' outputs while a network runs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def main_tensor(output: Any) -> Tensor | None:
    """Blocks that return more than their features put the features first."""
    if type(output) in (tuple, list) and output:
        output = output[0]
    return output if isinstance(output, Tensor) else None


def flattened(values: Iterable[Any]) -> list[Any]:
    return [
        one for value in values for one in (value if isinstance(value, list | tuple) else [value])
    ]


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    """Among a call's arguments or results, and in any list of them."""
    return [one for one in flattened(values) if isinstance(one, Tensor)]


@contextmanager
def hooked(network: nn.Module, paths: Iterable[str], hook: Callable[..., Any]) -> Iterator[None]:
    """Calls `hook(path, module, inputs, output)` after each of the modules."""
    with ExitStack() as stack:
        for path in dict.fromkeys(paths):
            handle = network.get_submodule(path).register_forward_hook(partial(hook, path))
            stack.callback(handle.remove)
        yield


@contextmanager
def tapped(
    network: nn.Module, paths: Iterable[str], differentiate_from: Iterable[str] = ()
) -> Iterator[dict[str, Tensor]]:
    """Gives a dict that each forward pass fills; a module called twice gives its last output.

    In a frozen network the graph starts at `differentiate_from`, so nothing before it is kept.
    """
    outputs: dict[str, Tensor] = {}
    starts = set(differentiate_from)

    def keep(path: str, module: nn.Module, inputs: Any, output: Any) -> Any:
        features = main_tensor(output)
        if features is None:
            return None
        if path in starts and not features.requires_grad:
            features = features.detach().requires_grad_()
        outputs[path] = features
        passed_on = features.clone()  # the next layer may work in place
        return passed_on if isinstance(output, Tensor) else type(output)((passed_on, *output[1:]))

    with hooked(network, [*paths, *starts], keep):
        yield outputs


@contextmanager
def differentiable() -> Iterator[None]:
    """Gradients work inside, whatever `no_grad` or `inference_mode` the user has outside."""
    with torch.inference_mode(False), torch.enable_grad():
        yield
