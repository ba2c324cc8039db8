"""From the teachers' logits to the soft labels that the student learns."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from workbench.distill.recipe import Recipe
from workbench.errors import unknown
from workbench.formulas.distributions import (
    consensus_weights,
    entropy,
    log_soft_labels,
    standardised,
)


class SoftTargets:
    """Its methods take the teachers' logits as teachers × views × images × classes."""

    def __init__(
        self, recipe: Recipe, logits: Mapping[str, np.ndarray], classes: Sequence[str] = ()
    ) -> None:
        """`logits` are each teacher's on held-out images."""
        self.recipe = recipe
        self._columns = _places(recipe.soft_classes, classes) or slice(None)
        self._specialty = torch.tensor(_places(recipe.specialty, classes))
        stacked = self._stacked(logits)
        self.spreads = stacked[..., self._columns].var(-1).mean((1, 2)).sqrt()
        """Each teacher's root-mean-square logit spread over a whole set of images."""
        self.purity = self._unsoftened(stacked).amax(1).exp().mean().item()

    def teacher(self, logits: Tensor, temperature: Tensor | float) -> Tensor:
        seen = self._standardised(logits[..., self._columns], self.spreads[:, None, None, None])
        return self._mixed(logits, log_soft_labels(seen, temperature))

    def student(self, logits: Tensor, temperature: Tensor | float) -> Tensor:
        seen = self._standardised(logits[:, self._columns], self.spreads.mean())
        return log_soft_labels(seen, temperature)

    def labels(self, labels: Tensor, class_count: int) -> Tensor:
        """As places among the soft labels' classes; any other class is like no label."""
        covered = torch.arange(class_count)[self._columns]
        places = torch.full((class_count + 1,), -1)
        places[covered] = torch.arange(len(covered))
        return places.to(labels.device)[labels]

    def temperatures(self, logits: Tensor, temperature: float | None) -> Tensor:
        """Images × 1. Without `temperature`, the less sure the teacher, the lower."""
        if temperature is not None:
            return logits.new_full((logits.shape[2], 1), temperature)
        log_p = self._unsoftened(logits)
        return (3 - 2 * entropy(log_p) / math.log(log_p.shape[1])).clamp_min(1)[:, None]

    def together(self, logits: Mapping[str, np.ndarray]) -> np.ndarray:
        """The teachers as one model: log probabilities of all the classes, at T = 1."""
        stacked = self._stacked(logits)
        return self._mixed(stacked, log_soft_labels(stacked)).numpy()

    def _stacked(self, logits: Mapping[str, np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack([logits[name] for name in self.recipe.teachers]))[:, None]

    def _unsoftened(self, logits: Tensor) -> Tensor:
        return self._mixed(logits, log_soft_labels(logits[..., self._columns]))

    def _mixed(self, logits: Tensor, log_p: Tensor) -> Tensor:
        """`log_p` averaged over views, and then over teachers."""
        plain = _over_views(log_soft_labels(logits))
        strength = self.recipe.consensus_strength if self.recipe.mixing == "consensus" else 0.0
        if self.recipe.specialty:
            is_its_own = torch.isin(plain[0].argmax(1), self._specialty.to(plain.device)).to(plain)
            others = consensus_weights(plain[1:], strength) * (1 - is_its_own)
            weights = torch.cat([is_its_own[None], others])
        else:
            weights = consensus_weights(plain, strength)
        return (_over_views(log_p) + weights.log()[..., None]).logsumexp(0)

    def _standardised(self, logits: Tensor, spread: Tensor) -> Tensor:
        """Two z-scores are always ±0.71, so with two classes all images share the set's scale."""
        if not self.recipe.standardise:
            return logits
        return standardised(logits, spread.to(logits) if logits.shape[-1] == 2 else None)


def _over_views(log_p: Tensor) -> Tensor:
    return log_p.logsumexp(1) - math.log(log_p.shape[1])


def _places(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    places = {name: place for place, name in enumerate(classes)}
    if strangers := [name for name in names if name not in places]:
        raise unknown("class", strangers[0], classes)
    return sorted({places[name] for name in names})
