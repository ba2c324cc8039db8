"""From the teachers' logits to the soft labels that the student learns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from workbench.distill.recipe import Recipe
from workbench.formulas.distributions import (
    consensus_weights,
    entropy,
    log_soft_labels,
    standardised,
)


@dataclass(frozen=True)
class SoftTargets:
    """Its methods take logits as teachers × views × images × classes."""

    recipe: Recipe
    spreads: Tensor
    """Each teacher's root-mean-square logit spread over a whole set of images."""
    purity: float

    @classmethod
    def of(cls, recipe: Recipe, logits: Mapping[str, np.ndarray]) -> "SoftTargets":
        """`logits` are each teacher's on held-out images."""
        stacked = stack(recipe, logits)
        confidence = mixed(recipe, stacked).amax(1).exp()
        return cls(recipe, stacked.var(-1).mean((1, 2)).sqrt(), confidence.mean().item())

    def teacher(self, logits: Tensor, temperature: Tensor | float) -> Tensor:
        seen = self._standardised(logits, self.spreads[:, None, None, None])
        return mixed(self.recipe, logits, log_soft_labels(seen, temperature))

    def student(self, logits: Tensor, temperature: Tensor | float) -> Tensor:
        return log_soft_labels(self._standardised(logits, self.spreads.mean()), temperature)

    def temperatures(self, logits: Tensor, temperature: float | None) -> Tensor:
        """Images × 1. Without `temperature`, the less sure the teacher, the lower."""
        if temperature is not None:
            return logits.new_full((logits.shape[2], 1), temperature)
        doubt = entropy(mixed(self.recipe, logits)) / math.log(logits.shape[3])
        return (3 - 2 * doubt).clamp_min(1)[:, None]

    def _standardised(self, logits: Tensor, spread: Tensor) -> Tensor:
        """Two z-scores are always ±0.71, so with two classes all images share the set's scale."""
        if not self.recipe.standardise:
            return logits
        return standardised(logits, spread.to(logits) if logits.shape[-1] == 2 else None)


def stack(recipe: Recipe, logits: Mapping[str, np.ndarray]) -> Tensor:
    """The recipe's teachers' logits, as if of one view."""
    return torch.from_numpy(np.stack([logits[name] for name in recipe.teachers]))[:, None]


def mixed(recipe: Recipe, logits: Tensor, log_p: Tensor | None = None) -> Tensor:
    """`log_p`, by default the soft labels at T = 1, averaged over views and then teachers."""

    def over_views(values: Tensor) -> Tensor:
        return values.logsumexp(1) - math.log(values.shape[1])

    plain = over_views(log_soft_labels(logits))
    strength = recipe.consensus_strength if recipe.mixing == "consensus" else 0.0
    weights = consensus_weights(plain, strength)
    return ((plain if log_p is None else over_views(log_p)) + weights.log()[..., None]).logsumexp(0)
