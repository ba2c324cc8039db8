"""What a device runs well, and the layers of a network that it doesn't."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pandas as pd
import torch
from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError
from torch import Tensor
from torch.overrides import TorchFunctionMode

from workbench.errors import invalid
from workbench.models.classifier import Classifier
from workbench.models.cost import unfused_attention


class Hardware(BaseModel):
    """A hardware profile. The defaults are rules of thumb for small accelerators."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    channel_multiple: PositiveInt = 16
    kernel_sizes: tuple[PositiveInt, ...] = (1, 3, 5)
    """Those allowed for each side of a convolution; none means any."""
    costly: dict[str, str] = {"SiLU": "ReLU", "GELU": "ReLU", "3×3": "1×3 and 3×1"}
    """A torch function, a module's class or a kernel's shape, with its cheaper stand-in."""

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise invalid("The hardware profile", error) from None

    def __repr__(self) -> str:
        changed = self.model_dump(exclude_defaults=True).items()
        return f"wb.Hardware({', '.join(f'{key}={value!r}' for key, value in changed)})"


def _plain(operator: str) -> str:
    """`LayerNorm` is `layer_norm`, `relu_` is `ReLU`, and `3x3` is `3×3`."""
    return re.sub(r"[\s_]", "", operator.lower()).replace("×", "x")


class _Watcher(TorchFunctionMode):
    """Notes each operator by the module that ran it, so that `F.silu(x)` is seen too."""

    def __init__(self) -> None:
        super().__init__()
        self.inside: list[str] = []
        self.operators: dict[str, set[str]] = {}
        self.weights: dict[str, torch.Size] = {}

    def enter(self, path: str, module: torch.nn.Module) -> None:
        self.inside.append(path)
        self.operators.setdefault(path, set()).add(_plain(type(module).__name__))

    def __torch_function__(
        self, func: Callable, types: Any, args: Any = (), kwargs: dict | None = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if self.inside:
            self.operators[self.inside[-1]].add(_plain(name))
            if name in ("conv2d", "linear"):
                weight: Tensor = args[1] if len(args) > 1 else kwargs["weight"]
                self.weights[self.inside[-1]] = weight.shape
        return func(*args, **kwargs)


def _watched(classifier: Classifier) -> _Watcher:
    watcher = _Watcher()

    def leave(*_: Any) -> None:
        watcher.inside.pop()

    with ExitStack() as hooks, unfused_attention(), torch.no_grad():
        for path, module in classifier.network.named_modules():
            hooks.enter_context(
                module.register_forward_pre_hook(lambda m, _, path=path: watcher.enter(path, m))
            )
            hooks.enter_context(module.register_forward_hook(leave))
        with watcher:
            classifier.raw(classifier.probes[:1])
    return watcher


def breaches(classifier: Classifier, profile: Hardware) -> pd.DataFrame:
    """In the order that the layers run. The last one's width is the classes', and is let be."""
    seen = _watched(classifier)
    last = next(reversed(seen.weights), None)

    def of_layer(path: str) -> Iterator[tuple[str, str, str]]:
        operators, multiple = seen.operators[path], profile.channel_multiple
        width, _, *kernel = seen.weights.get(path, (0, 0))
        if path != last and width % multiple:
            yield "channels", f"{width} channels", f"{width + -width % multiple} channels"
        if kernel:
            shape = "×".join(map(str, kernel))
            operators = operators | {_plain(shape)}
            if profile.kernel_sizes and not set(kernel) <= set(profile.kernel_sizes):
                yield "kernel", shape, f"sides of {' or '.join(map(str, profile.kernel_sizes))}"
        for operator, stand_in in profile.costly.items():
            if _plain(operator) in operators:
                yield "operator", operator, stand_in

    rows = [(path or "forward", *one) for path in seen.operators for one in of_layer(path)]
    return pd.DataFrame(rows, columns=["layer", "rule", "found", "instead"])
