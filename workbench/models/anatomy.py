"""A network's layers, stages and default heatmap layer, found by running it."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import astuple
from functools import cached_property
from importlib.metadata import version
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from workbench.cache import Cache
from workbench.errors import WorkbenchError, unknown
from workbench.models.layouts import PROBES, Layer, find_layout, keeps_proportions
from workbench.models.taps import differentiable, hooked, main_tensor, tapped

MOST_STAGES = 14
TRUNK_SHARE = 0.8
"""A module that holds this share of the network's layers is a trunk, and its parts are stages."""


class Anatomy:
    def __init__(
        self,
        name: str,
        network: nn.Module,
        run: Callable[[Tensor], Tensor],
        probes: Tensor,
        key: str,
    ) -> None:
        """What takes a pass to find is cached under `key`."""
        self._name, self._network, self._run, self._probes = name, network, run, probes
        self._modules, self._key = dict(network.named_modules()), key
        calls, layers = self._remembered("layers", self._watched)
        self.calls: Counter[str] = Counter(calls)
        """How often each module runs, in the order in which they first finish."""
        self.layers = {
            path: Layer(path, channels, tuple(grid), tuple(axes), prefix)
            for path, channels, grid, axes, prefix in layers
        }
        """Each module whose output can be placed in the picture."""
        self._position = {path: position for position, path in enumerate(self.calls)}

    def _remembered(self, what: object, find: Callable[[], Any]) -> Any:
        key = ("anatomy", version("distillation-workbench"), self._key, what)
        stored = Cache().remember(key, lambda: {"json": np.array(json.dumps(find()).encode())})
        return json.loads(stored["json"].item())

    def _watched(self) -> tuple[Counter[str], list[tuple]]:
        calls: Counter[str] = Counter()
        layers: dict[str, Layer] = {}
        size = (self._probes.shape[2], self._probes.shape[3])
        convolved: set[tuple[int, ...]] = set()
        placed: set[tuple[tuple[int, int], int]] = set()

        def record(path: str, module: nn.Module, inputs: Any, output: Any) -> None:
            calls[path] += 1
            layers.pop(path, None)
            if (features := main_tensor(output)) is None:
                return
            grid = tuple(features.shape[2:])
            if (
                isinstance(module, nn.Conv2d)
                and len(features) == PROBES
                and keeps_proportions(grid, size)
            ):
                convolved.add(grid)
            if layer := find_layout(path, features, size, convolved, placed):
                layers[path] = layer

        with torch.no_grad(), hooked(self._network, filter(None, self._modules), record):
            self._run(self._probes)
        return calls, list(map(astuple, layers.values()))

    def __getitem__(self, path: str) -> Layer:
        if path in self.layers:
            return self.layers[path]
        if path in self._modules and path:
            fault = (
                "gives no output that can be placed in the picture"
                if path in self.calls
                else "never runs as a whole"
            )
            raise WorkbenchError(
                f"The layer {path!r} of {self._name} {fault}; choose another, such as "
                f"{self.stages[-1].path!r}."
            )
        stages = [layer.path for layer in self.stages]
        raise unknown(f"layer in {self._name} called", path, dict.fromkeys([*stages, *self.layers]))

    @cached_property
    def stages(self) -> list[Layer]:
        """The outputs of the network's main parts, from input to head."""
        parts = sorted(self._parts(""), key=self._position.__getitem__)
        placed = [
            self.layers[path] for path in parts if path in self.layers and self.calls[path] == 1
        ]
        stages = []
        # Loose layers on one grid, such as convolution, norm and ReLU, make one stage together.
        for _, run in groupby(
            placed, lambda layer: layer.path if self._is_block(layer.path) else layer.grid
        ):
            layers = list(run)
            inside = [m for layer in layers for m in self._modules[layer.path].modules()]
            looks_around = any(isinstance(m, nn.Conv2d) and m.kernel_size != (1, 1) for m in inside)
            if any(_has_weights(m) for m in inside) and (layers[-1].cells > 1 or looks_around):
                stages.append(layers[-1])
        if not stages:
            raise WorkbenchError(
                f"No layer of {self._name} keeps the picture's layout, so it has no heatmaps or "
                "layer similarity; use a network with convolutions or patch tokens."
            )
        kept = np.linspace(len(stages) - 1, 0, min(len(stages), MOST_STAGES)).round().astype(int)
        return [stages[index] for index in kept[::-1]]

    @cached_property
    def blocks(self) -> list[Layer]:
        """The stages, with each that is a row of blocks taken apart."""
        found = []
        for stage in self.stages:
            parts = [path for path in self._children(stage.path) if self._is_block(path)]
            if len(parts) == 1 and isinstance(
                self._modules[parts[0]], nn.Sequential | nn.ModuleList
            ):
                parts = list(self._children(parts[0]))
            numbered = [
                self.layers[p] for p in parts if p.split(".")[-1].isdigit() and p in self.layers
            ]
            found += numbered or [stage]
        return found

    @cached_property
    def influential(self) -> list[Layer]:
        """The stages whose grid the prediction depends on; not so a ViT's last block."""
        return self._with_gradient(self.stages) or self.stages

    @cached_property
    def heatmap_layer(self) -> Layer:
        """The deepest grid that has a gradient; in a ViT, the last block's first norm."""
        # Trying the last two stages first spares most networks a whole backward pass.
        grids = [layer for layer in self.stages if layer.cells > 1]
        found = self._with_gradient(grids[-2:]) or [one for one in self.influential if one in grids]
        deepest = (found or self.influential)[-1]
        for stage in self.stages[self.stages.index(deepest) + 1 :]:
            norms = [
                layer
                for path, layer in self.layers.items()
                if path.startswith(f"{stage.path}.")
                and layer.cells > 1
                and "norm" in type(self._modules[path]).__name__.lower()
                and layer.channels == stage.channels
            ]
            deepest = (self._with_gradient(norms) or [deepest])[-1]
        return deepest

    def _with_gradient(self, layers: list[Layer]) -> list[Layer]:
        paths = [layer.path for layer in layers]
        reached = self._remembered(paths, lambda: self._reached(layers)) if layers else []
        return [self.layers[path] for path in reached]

    def _reached(self, layers: list[Layer]) -> list[str]:
        with (
            differentiable(),
            tapped(self._network, [], [layer.path for layer in layers]) as outputs,
        ):
            logits = self._run(self._probes[:2].clone())
            if not logits.requires_grad:
                return []
            taken = [outputs[layer.path] for layer in layers]
            gradients = torch.autograd.grad(
                logits.max(1).values.sum(), taken, materialize_grads=True
            )
        return [
            layer.path
            for layer, grad in zip(layers, gradients, strict=True)
            if layer.as_grid(grad).any()
        ]

    def _children(self, path: str) -> Iterator[str]:
        for name, _ in self._modules[path].named_children():
            if (child := f"{path}.{name}" if path else name) in self._modules:
                yield child

    def _parts(self, path: str) -> Iterator[str]:
        for child in self._children(path):
            is_trunk = self._spatial(child) >= TRUNK_SHARE * self._spatial("")
            if self._is_block(child) and (is_trunk or child not in self.layers):
                # Below a block that can't be placed, only its own blocks can be stages.
                is_list = child not in self.calls
                yield from (
                    p for p in self._parts(child) if is_trunk or is_list or self._is_block(p)
                )
            elif child in self.calls:
                yield child

    def _is_block(self, path: str) -> bool:
        return any(_has_weights(inner) for inner in list(self._modules[path].modules())[1:])

    def _spatial(self, path: str) -> int:
        """How many layers with weights it holds, leaving out those that give one vector."""
        return sum(
            _has_weights(module) and not (inner in self.layers and self.layers[inner].cells == 1)
            for inner, module in self._modules[path].named_modules(prefix=path)
            if inner in self.calls
        )


def _has_weights(module: nn.Module) -> bool:
    return next(module.parameters(recurse=False), None) is not None
