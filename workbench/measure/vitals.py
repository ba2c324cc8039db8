"""One hooked pass for a diagnosis: logits, the head's inputs, and the units that never respond."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from workbench.cache import Arrays
from workbench.data.samples import Sample
from workbench.errors import WorkbenchError
from workbench.measure.evidence import Evidence
from workbench.measure.head_fitting import head_paths
from workbench.measure.passes import batches
from workbench.models.classifier import Classifier
from workbench.models.taps import hooked
from workbench.progress import track

QUIET = 1e-3
"""A unit is dead if its range over images is under this share of its layer's liveliest tenth's."""
DEAD = "dead "


@dataclass(frozen=True)
class Vitals:
    logits: np.ndarray
    features: np.ndarray | None
    """What the head reads; None if the network doesn't end in a linear layer."""
    dead: dict[str, np.ndarray]
    """Whether each unit is dead, by the path of the last module with weights that makes it."""


class _Ranges:
    """Watches the inputs of convolutions and linear layers, so any activation function will do."""

    def __init__(self, head: str | None) -> None:
        self.head, self.features = head, list[Tensor]()
        self.ranges: dict[str, Tensor] = {}
        self._makers: dict[int, str] = {}

    def __call__(self, path: str, module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        if isinstance(module, nn.Conv2d | nn.Linear) and inputs:
            units = inputs[0].movedim(-1 if isinstance(module, nn.Linear) else 1, 1)
            if path == self.head:
                self.features.append(units.flatten(1).cpu().clone())
            is_gate = units[0, 0].numel() == 1 and path != self.head  # these are sparse by design
            if (maker := self._makers.get(units.shape[1])) and not is_gate and len(units) > 1:
                # Over images at each position, since padding makes even a constant vary in space.
                moved = (units.amax(0) - units.amin(0)).reshape(units.shape[1], -1).amax(1)
                self.ranges[maker] = torch.maximum(moved, self.ranges.get(maker, moved))
        if isinstance(output, Tensor) and output[0].numel() > len(module.weight):  # type: ignore[arg-type]
            self._makers[len(module.weight)] = path  # type: ignore[arg-type]

    def begin(self) -> None:
        self._makers.clear()


def vitals(evidence: Evidence, classifier: Classifier, samples: Sequence[Sample]) -> Vitals:
    def compute() -> Arrays:
        head = None
        with suppress(WorkbenchError):
            head = head_paths(classifier)[-1]
        watcher, logits = _Ranges(head), []
        weighted = [
            path
            for path, module in classifier.network.named_modules()
            if isinstance(weight := getattr(module, "weight", None), Tensor) and weight.ndim
        ]
        parts = list(batches(samples, max(2, classifier.batch_size)))
        with torch.no_grad(), hooked(classifier.network, weighted, watcher):
            for part in track(parts, f"Examining {classifier.name}"):
                watcher.begin()
                inputs = classifier.preprocessing(evidence.pictures.of(part))
                logits.append(classifier(inputs).cpu())
        arrays = {
            DEAD + path: (moved <= QUIET * moved.quantile(0.9, interpolation="higher"))
            .cpu()
            .numpy()
            for path, moved in watcher.ranges.items()
        }
        if head:
            arrays["features"] = torch.cat(watcher.features).numpy()
        return arrays | {"logits": torch.cat(logits).numpy()}

    found = evidence.measure("vitals", classifier, samples, compute)
    dead = {key.removeprefix(DEAD): one for key, one in found.items() if key.startswith(DEAD)}
    return Vitals(found["logits"], found.get("features"), dead)
