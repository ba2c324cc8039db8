"""A copy of the student that takes optimiser steps."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from workbench.distill import schedules
from workbench.distill.batches import Batch
from workbench.distill.objective import Lesson, Objective
from workbench.distill.schedules import Phase
from workbench.errors import WorkbenchError
from workbench.measure import team
from workbench.models.classifier import Classifier
from workbench.models.devices import half_precision, seed_device
from workbench.models.model import copy_of_weights


class DivergedError(WorkbenchError):
    def __init__(self, what: str, advice: str = "") -> None:
        advice = advice or "lower the learning rate or that term's weight, or set clip_norm=1"
        super().__init__(f"{what} stopped being finite: {advice}")


class _Trained(nn.Module):
    """The network and the projectors as one module, which is what DistributedDataParallel wants."""

    def __init__(self, classifier: Classifier, objective: Objective) -> None:
        super().__init__()
        self.classifier, self.network, self.objective = classifier, classifier.network, objective

    def forward(self, lesson: Lesson, phase: Phase) -> tuple[Tensor, dict[str, Tensor]]:
        terms = self.objective.terms(self.classifier, lesson, phase.temperature)
        total = self.objective.total(terms, phase)
        return total, {name: loss.detach() for name, loss in (terms | {"total": total}).items()}


class Learner:
    def __init__(self, classifier: Classifier, objective: Objective) -> None:
        self.classifier, self.objective, self._recipe = classifier, objective, objective.recipe
        self._module = _Trained(classifier, objective).to(classifier.device).requires_grad_(True)
        self._replicated = team.replicated(self._module)
        self._parameters = list(self._module.parameters())
        groups = [
            {
                "params": [p for p in self._parameters if p.ndim > 1],
                "weight_decay": self._recipe.weight_decay,
            },
            {"params": [p for p in self._parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._optimiser = torch.optim.AdamW(groups, fused=True)
        self._scaler = torch.GradScaler(
            classifier.device.type, enabled=half_precision(classifier.device) == torch.float16
        )

    def learn(self, batch: Batch, lesson: Lesson, phase: Phase) -> dict[str, float]:
        """Takes one step, and gives each loss term, the learning rate and the gradient's norm."""
        if not self._module.training or not self._module.network.training:
            self._module.train()
            self.classifier.train(self._recipe.frozen_norms)
        self._seed(batch)
        total, terms = self._replicated(lesson, phase)
        means = team.averaged(torch.stack(list(terms.values())) * batch.weight)
        values = dict(zip(terms, means.tolist(), strict=True))
        self._check(values)

        self._optimiser.zero_grad()
        self._scaler.scale(total * batch.weight).backward()
        self._scaler.unscale_(self._optimiser)
        norm = nn.utils.get_total_norm([p.grad for p in self._parameters if p.grad is not None])
        if not (norm.isfinite() or self._scaler.is_enabled()):  # float16 skips such a step
            raise DivergedError(f"the {self.classifier.name}'s gradient")
        if norm > (most := schedules.clip_norm(self._recipe, batch.progress)):
            nn.utils.clip_grads_with_norm_(self._parameters, most, norm)
        rate = schedules.learning_rate(self._recipe, batch.progress, batch.span)
        for group in self._optimiser.param_groups:
            group["lr"] = rate
        self._scaler.step(self._optimiser)
        self._scaler.update()
        return values | {"learning_rate": rate, "gradient_norm": norm.item()}

    def at_rest(self) -> Classifier:
        """In eval mode, and the same in every process."""
        team.share_buffers(self._module.eval())
        return self.classifier

    def state(self) -> dict[str, Tensor]:
        moments = {
            f"optimiser.{place}.{name}": value.to("cpu", copy=True).contiguous()
            for place, parameter in enumerate(self._parameters)
            for name, value in self._optimiser.state.get(parameter, {}).items()
        }
        return copy_of_weights(self._module) | moments

    def restore(self, state: Mapping[str, Tensor]) -> None:
        own = self._module.state_dict()
        self._module.load_state_dict({key: state.get(key, value) for key, value in own.items()})
        self._optimiser.state.clear()
        for key, value in state.items():
            if key.startswith("optimiser."):
                _, place, name = key.split(".")
                parameter = self._parameters[int(place)]
                # The fused optimiser needs each moment laid out in memory like its parameter.
                like = value.to(parameter.device) if name == "step" else parameter
                self._optimiser.state[parameter][name] = torch.empty_like(like).copy_(value)

    def _seed(self, batch: Batch) -> None:
        """The run and its control drop out the same units."""
        seed = hash((self._recipe.seed, batch.epoch, batch.index, team.rank())) % 2**63
        seed_device(self.classifier.device, seed)

    def _check(self, values: dict[str, float]) -> None:
        pairs = zip(self.objective.pairs, self.objective.hints, strict=True)
        advice = {pair.hint.title: hint.when_undefined for pair, hint in pairs}
        for term, value in values.items():
            if not math.isfinite(value):
                raise DivergedError(
                    f"the {self.classifier.name}'s {term} loss", advice.get(term, "")
                )
