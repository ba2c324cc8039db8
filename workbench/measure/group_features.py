"""The layers' outputs for one group of images, held until they are reduced to CKA signatures."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from workbench.formulas.cka import signature
from workbench.formulas.maps import coverage
from workbench.models.layouts import Layer
from workbench.models.taps import main_tensor

CHUNK_VALUES = 65_536
"""Of each image at a time, so that centring and multiplying stay in the processor's cache."""


class GroupFeatures:
    """Its memory is used again for each group, since fresh memory costs as much as the copying."""

    def __init__(self, layers: Sequence[Layer], most_images: int) -> None:
        self.layers, self._most_images = {layer.path: layer for layer in layers}, most_images
        self._memory: dict[tuple[str, torch.Size], Tensor] = {}
        self._held: dict[str, Tensor] = {}
        self._last: tuple[Tensor | None, object, str] = None, None, ""
        self._same: dict[str, str] = {}

    def _stamp(self, path: str, features: Tensor) -> object:
        """It changes if the tensor does, or the way that it is read."""
        version = object() if features.is_inference() else features._version
        return version, replace(self.layers[path], path="")

    def keep(self, start: int, path: str, module: nn.Module, inputs: Any, output: Any) -> None:
        """A forward hook, for the images from `start` on."""
        features: Any = main_tensor(output)
        if features is None or features.ndim != len(self.layers[path].axes):
            return
        # A stage hands on its last block's very tensor.
        (tensor, earlier, inner), stamp = self._last, self._stamp(path, features)
        if tensor is features and earlier == stamp and inner.startswith(f"{path}."):
            self._same[path] = inner
            return
        self._last = features, stamp, path
        tokens = self.layers[path].as_tokens(features.detach()).mT
        if (key := (path, tokens.shape[1:])) not in self._memory:
            self._memory[key] = tokens.new_empty(self._most_images, *tokens.shape[1:])
        self._held[path] = self._memory[key]  # of a module that runs twice, the last call counts
        self._held[path][start : start + len(tokens)] = tokens

    def signatures(self, boxes: np.ndarray, shared: np.ndarray) -> np.ndarray:
        """Cells count by how much of them lies in the part of the photo that every model saw."""
        found = {path: self._signature(self.layers[path], boxes, shared) for path in self._held}
        return np.stack([found[self._same.get(path, path)] for path in self.layers])

    def _signature(self, layer: Layer, boxes: np.ndarray, shared: np.ndarray) -> np.ndarray:
        features = self._held[layer.path][: len(boxes)]
        weights = features.new_ones(*features.shape[:2], 1)
        if is_cropped := not np.array_equal(boxes, shared):
            inside = torch.from_numpy(coverage(boxes, shared, layer.grid)).sqrt().flatten(1)
            weights[:, layer.prefix : layer.prefix + layer.cells, 0] = inside.to(weights)
        step = max(1, CHUNK_VALUES // layer.channels) if features.is_cpu else features.shape[1]
        gram = features.new_zeros(len(boxes), len(boxes))
        for chunk, weight in zip(features.split(step, 1), weights.split(step, 1), strict=True):
            centred = chunk - chunk.mean(0)
            by_cell = (centred.mul_(weight) if is_cropped else centred).transpose(0, 1)
            gram += (by_cell @ by_cell.mT).sum(0)
        return signature(gram).numpy()
