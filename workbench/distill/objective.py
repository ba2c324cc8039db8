"""A recipe's loss."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from workbench.distill.hints import HINT_METHODS, HintLoss
from workbench.distill.hints.base import on_one_grid
from workbench.distill.losses import SOFT_LOSSES
from workbench.distill.readings import Pair, Pass, Tap
from workbench.distill.schedules import Phase, phase_at
from workbench.distill.soft_targets import SoftTargets
from workbench.errors import WorkbenchError, first_line
from workbench.measure.passes import known_or_predicted
from workbench.measure.tallies import TASK, unfrozen
from workbench.models.classifier import Classifier
from workbench.names import STUDENT

SOFT, HINT = "soft", "hint"
CALIBRATION_IMAGES = 32


@dataclass(frozen=True)
class Lesson:
    """A batch, and all that the student is told about it."""

    inputs: Tensor
    labels: Tensor
    """Each image's class, or −1."""
    label_weights: Tensor
    """Images × classes; the task loss is the mean cross-entropy against its rows."""
    logits: Tensor | None = None
    """Teachers × views × images × classes."""
    readings: Mapping[Tap, Tensor] | None = None

    def __getitem__(self, row: int) -> "Lesson":
        """One image's, without its readings."""
        one = slice(row, row + 1)
        logits = None if self.logits is None else self.logits[:, :, one]
        return Lesson(self.inputs[one], self.labels[one], self.label_weights[one], logits)


def label_weights(labels: Tensor, class_count: int) -> Tensor:
    """Rows that make a mean over all the images a mean over those with a label."""
    rows = functional.one_hot(labels + 1, class_count + 1)[:, 1:].float()
    return rows * len(labels) / rows.sum().clamp_min(1)


class Objective(nn.Module):
    scales: Tensor
    """What makes a hint of weight 1 pull as hard as the other terms."""

    def __init__(self, soft: SoftTargets, pairs: Sequence[Pair]) -> None:
        super().__init__()
        self.recipe, self.soft, self.pairs = soft.recipe, soft, pairs
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.recipe.seed)
            self.hints = [_built(pair) for pair in pairs]
        self._trained_hints = nn.ModuleList(self.hints)
        self.register_buffer("scales", torch.ones(len(pairs)))

    def terms(
        self, student: Classifier, lesson: Lesson, temperature: float | None
    ) -> dict[str, Tensor]:
        """Each loss by name, before any weight or scale."""
        return self._terms(*self._run(student, lesson), lesson, temperature)

    def summed_terms(
        self, student: Classifier, lesson: Lesson, temperature: float | None
    ) -> dict[str, Tensor]:
        """The same from one pass, but each the sum of what every image would give by itself."""
        logits, grids = self._run(student, lesson)
        apart = [(ours.split(1), theirs.split(1)) for ours, theirs in grids]
        found = [
            self._terms(
                own, [(ours[row], theirs[row]) for ours, theirs in apart], lesson[row], temperature
            )
            for row, own in enumerate(logits.split(1))
        ]
        return {name: torch.stack([one[name] for one in found]).sum() for name in found[0]}

    def hint_total(self, terms: Mapping[str, Tensor]) -> Tensor:
        weighted = [pair.hint.weight * terms[pair.hint.title] for pair in self.pairs]
        return torch.stack(weighted) @ self.scales

    def total(self, terms: Mapping[str, Tensor], phase: Phase) -> Tensor:
        """A term of weight 0 is left out, so that what only it reaches takes no step."""
        weights = {TASK: phase.task_weight, SOFT: phase.soft_weight, HINT: phase.hint_weight}
        parts = {**terms, HINT: self.hint_total(terms)} if self.pairs else terms
        weighted = [
            weight * parts[name] for name, weight in weights.items() if weight and name in parts
        ]
        return torch.stack(weighted).sum()

    def calibrate(self, student: Classifier, lesson: Lesson, training: bool = True) -> None:
        """Fit the projectors, then scale each hint's gradient to the size of the other terms'.

        It must be done in the mode that follows: batch norm changes those sizes several times over.
        """
        self.to(student.device).train(training)
        if not self.pairs:
            return
        mode = student.in_training(self.recipe.frozen_norms) if training else nullcontext()
        with mode, unfrozen(student.network) as parameters:
            logits, grids = self._run(student, lesson)
            for hint, (ours, theirs) in zip(self.hints, grids, strict=True):
                hint.fit(ours.detach(), theirs)
            temperature = phase_at(self.recipe, 0, self.soft.purity).temperature
            terms = self._terms(logits, grids, lesson, temperature)
            outputs = self.recipe.task_weight * terms[TASK] + self.recipe.soft_weight * terms.get(
                SOFT, 0
            )
            others = _gradient_norm(outputs, parameters) or 1.0
            pulls = [_gradient_norm(terms[pair.hint.title], parameters) for pair in self.pairs]
        # A layer that already matches has no pull to scale; rounding must not be blown up.
        scales = [others / pull if pull > 1e-6 * others else 1.0 for pull in pulls]
        self.scales.copy_(torch.tensor(scales))

    def _run(
        self, student: Classifier, lesson: Lesson
    ) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """The student's logits, and each hint's two grids."""
        taps = [tap for pair in self.pairs for tap in (pair.source, pair.student)]
        ours = Pass(student, lesson.inputs, [tap for tap in taps if tap.model == STUDENT])
        grids = []
        for pair, hint in zip(self.pairs, self.hints, strict=True):
            if lesson.logits is None or lesson.readings is None or pair.source.model == STUDENT:
                classes = known_or_predicted(lesson.labels, ours.logits)
                source = ours.read(pair.source, classes).detach()
            else:
                logits = lesson.logits[self.recipe.teachers.index(pair.source.model), 0]
                classes = known_or_predicted(lesson.labels, logits)
                source = lesson.readings[pair.source]
            both = (ours.read(pair.student, classes), source)
            grids.append(on_one_grid(*both) if hint.shares_grid else both)
        return ours.logits, grids

    def _terms(
        self,
        logits: Tensor,
        grids: Sequence[tuple[Tensor, Tensor]],
        lesson: Lesson,
        temperature: float | None,
    ) -> dict[str, Tensor]:
        terms = {TASK: functional.cross_entropy(logits, lesson.label_weights.to(logits.device))}
        if lesson.logits is not None:
            at = self.soft.temperatures(lesson.logits, temperature)
            log_p, log_q = self.soft.teacher(lesson.logits, at), self.soft.student(logits, at)
            classes = known_or_predicted(self.soft.labels(lesson.labels, logits.shape[1]), log_p)
            losses = SOFT_LOSSES[self.recipe.soft_loss].function(log_q, log_p, classes)
            _check_shape(self.recipe.soft_loss, losses, (), (len(logits),))
            terms[SOFT] = (at[:, 0].square() * losses).mean()  # T² keeps the gradient's size
        for pair, hint, both in zip(self.pairs, self.hints, grids, strict=True):
            terms[pair.hint.title] = hint(*both)
            _check_shape(pair.hint.method, terms[pair.hint.title], ())
        return terms


def _built(pair: Pair) -> HintLoss:
    method = HINT_METHODS[pair.hint.method]
    try:
        return method(pair.student.channels, pair.source.channels, **pair.hint.options)
    except (TypeError, ValueError) as error:
        raise WorkbenchError(
            f"The hint {pair.hint.title} can't be built ({first_line(error)}); check its options."
        ) from None


def _check_shape(method: str, loss: object, *allowed: tuple[int, ...]) -> None:
    if not isinstance(loss, Tensor) or tuple(loss.shape) not in allowed:
        found = f"the shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else "no tensor"
        wanted = "one number per image" if len(allowed) > 1 else "one number"
        raise WorkbenchError(f"{method!r} returned {found}; make it return a tensor of {wanted}.")


def _gradient_norm(loss: Tensor, parameters: Sequence[Tensor]) -> float:
    if not loss.requires_grad:
        return 0.0
    gradients = torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
    return nn.utils.get_total_norm(gradients).item()
