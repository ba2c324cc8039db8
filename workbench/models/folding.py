"""A twin of a frozen network with batch norm folded into its convolutions, which is quicker."""

from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode

from workbench.models.copies import private_copy
from workbench.models.taps import hooked, main_tensor, tensors_in

CONVOLUTIONS = ("Conv2d", "Conv2dSame")
NORMS = ("BatchNorm2d", "BatchNormAct2d")
"""torch's and timm's, by exact type; another subclass may do anything."""


@dataclass(frozen=True)
class Twin:
    network: nn.Module
    altered: frozenset[str]
    """The modules whose output is not what it is in the original."""


class _Uses(TorchFunctionMode):
    """How many operations take each tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[int] = Counter()
        self._alive: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if tensors_in([result]):
            self._alive += (taken := tensors_in([*args, *(kwargs or {}).values()]))
            self.counts.update(map(id, taken))
        return result


def _pairs(network: nn.Module, run: Callable[[], object]) -> tuple[dict[str, str], set[str]]:
    """Each convolution that feeds one batch norm and nothing else; and who passes its output on."""
    modules = dict(network.named_modules())
    calls: list[tuple[str, Tensor | None, Tensor | None]] = []

    def record(path: str, module: nn.Module, inputs: Any, output: Any) -> None:
        calls.append((path, main_tensor(inputs), main_tensor(output)))

    with hooked(network, modules, record), _Uses() as uses:
        run()
    counts = Counter(path for path, _, _ in calls)
    once = [call for call in calls if counts[call[0]] == 1]
    made = {id(out): path for path, _, out in once if type(modules[path]).__name__ in CONVOLUTIONS}
    folded = {
        id(taken): path
        for path, taken, _ in once
        if type(modules[path]).__name__ in NORMS
        and modules[path].running_mean is not None
        and id(taken) in made
        and uses.counts[id(taken)] == 1
    }
    altered = {path for path, _, output in calls if id(output) in folded}
    return {made[key]: norm for key, norm in folded.items()}, altered


def folded(network: nn.Module, run: Callable[[nn.Module], Tensor]) -> Twin | None:
    """None if there is nothing to fold, or if `run` doesn't give the same for the twin."""
    if not any(type(module).__name__ in NORMS for module in network.modules()):
        return None
    answers: list[Tensor] = []
    with torch.inference_mode(False), torch.no_grad():
        pairs, altered = _pairs(network, lambda: answers.append(run(network)))
        twin: Any = private_copy(network, shares_weights=True)
        try:
            for path, norm_path in pairs.items():
                convolution, norm = twin.get_submodule(path), twin.get_submodule(norm_path)
                statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
                convolution.weight, convolution.bias = fuse_conv_bn_weights(
                    convolution.weight, convolution.bias, *statistics
                )
                twin.set_submodule(norm_path, nn.Sequential(OrderedDict(norm.named_children())))
            error = (run(twin) - answers[0]).abs().max()
        except Exception:  # its forward reads something of the norms
            return None
    is_same = error <= 1e-4 * answers[0].abs().max()
    return (
        Twin(twin.requires_grad_(False).eval(), frozenset(altered)) if pairs and is_same else None
    )
