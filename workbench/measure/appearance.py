"""How pictures look, whatever they show: colour, contrast, sharpness and rough layout."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from workbench.cache import Arrays
from workbench.data.samples import Sample
from workbench.measure.evidence import Evidence
from workbench.measure.passes import batches
from workbench.models.classifier import Classifier

TRAITS = {"brightness": 0, "contrast": 1, "colourfulness": 2, "fine detail": 3}
"""The columns that have a plain name."""


def appearance(evidence: Evidence, model: Classifier, samples: Sequence[Sample]) -> np.ndarray:
    """Images × traits, of what the model is given. No network runs."""

    def compute() -> Arrays:
        parts = (
            _traits(model.preprocessing(evidence.pictures.of(part)))
            for part in batches(samples, 16)
        )
        return {"traits": torch.cat(list(parts)).numpy()}

    return evidence.measure("appearance", model, samples, compute)["traits"]


def _traits(inputs: Tensor) -> Tensor:
    def size(values: Tensor) -> Tensor:
        return (values.abs().mean((1, 2, 3)) + 1e-4).log()[:, None]

    grey = inputs.mean(1, keepdim=True)
    level = grey.mean((2, 3), keepdim=True)
    coarser = [functional.adaptive_avg_pool2d(grey, side) for side in (32, 8)]
    columns = [level.flatten(1), size(grey - level), size(inputs - grey)]
    columns += [size(one.diff(dim=axis)) for one in (grey, *coarser) for axis in (2, 3)]
    columns += [size(grey.diff(2, 2)), size((inputs - grey).diff(dim=3))]
    columns += [inputs.mean((2, 3)), inputs.amin((2, 3)), inputs.amax((2, 3))]
    columns.append(functional.adaptive_avg_pool2d(grey - level, 4).flatten(1))
    return torch.cat(columns, 1)
