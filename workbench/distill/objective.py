"""A recipe's loss."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from workbench.distill.hints import HINT_METHODS, HintLoss
from workbench.distill.recipe import Recipe
from workbench.errors import WorkbenchError
from workbench.formulas.distributions import kl_divergence, log_soft_labels
from workbench.measure.gradients import TASK, task_loss, unfrozen
from workbench.measure.passes import Outputs, observe, observe_frozen
from workbench.models.classifier import Classifier

SOFT, HINT = "soft", "hint"
CALIBRATION_IMAGES = 32


def soft_label_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """T² · KL(teacher‖student), averaged over images. T² keeps its gradient's size as T changes."""
    log_p, log_q = log_soft_labels(teacher, temperature), log_soft_labels(student, temperature)
    return temperature**2 * kl_divergence(log_p, log_q).mean()


class Objective(nn.Module):
    def __init__(self, recipe: Recipe, teacher: Classifier, student: Classifier) -> None:
        super().__init__()
        self.recipe, self.teacher, self.student = recipe, teacher, student
        self.teacher_layers = [teacher.anatomy[hint.teacher_layer] for hint in recipe.hints]
        self.student_layers = [student.anatomy[hint.student_layer] for hint in recipe.hints]
        self.hints: dict[str, HintLoss] = {}
        for hint, theirs, ours in zip(
            recipe.hints, self.teacher_layers, self.student_layers, strict=True
        ):
            method = HINT_METHODS[hint.method]
            if method.compares_positions and 1 in (theirs.cells, ours.cells):
                raise WorkbenchError(
                    f"The hint {hint.title} compares positions, but one of its layers has only "
                    "one; choose an earlier layer, or the method 'fitnet'."
                )
            with torch.random.fork_rng(devices=[]):
                self.hints[hint.title] = method(ours.channels, theirs.channels).to(student.device)
        self.projectors = nn.ModuleList(self.hints.values())
        self.scales = dict.fromkeys(self.hints, 1.0)

    def observe(self, teacher_inputs: Tensor, student_inputs: Tensor) -> tuple[Outputs, Outputs]:
        """The teacher's outputs, without a graph, and the student's."""
        theirs = observe_frozen(self.teacher, teacher_inputs, self.teacher_layers)
        return theirs, observe(self.student, student_inputs, self.student_layers)

    def terms(self, teacher: Outputs, student: Outputs, labels: Tensor) -> dict[str, Tensor]:
        """Each loss by name, before any weight or scale."""
        terms = {
            TASK: task_loss(student.logits, labels.to(student.logits.device)),
            SOFT: soft_label_loss(student.logits, teacher.logits, self.recipe.temperature),
        }
        for (title, hint), grids in zip(
            self.hints.items(), self._grids(teacher, student), strict=True
        ):
            terms[title] = hint(*grids)
        return terms

    def hint_total(self, terms: dict[str, Tensor]) -> Tensor | float:
        return sum(
            hint.weight * self.scales[hint.title] * terms[hint.title] for hint in self.recipe.hints
        )

    def total(self, terms: dict[str, Tensor]) -> Tensor:
        return self._output_total(terms) + self.recipe.hint_weight * self.hint_total(terms)

    def calibrate(self, teacher_inputs: Tensor, student_inputs: Tensor, labels: Tensor) -> None:
        """Fit the projectors, then scale each hint's gradient to the size of the other terms'."""
        self.eval()
        if not self.hints:
            return
        with unfrozen(self.student.network) as parameters:
            teacher, student = self.observe(teacher_inputs, student_inputs)
            for hint, (ours, theirs) in zip(
                self.hints.values(), self._grids(teacher, student), strict=True
            ):
                hint.fit(ours.detach(), theirs)
            terms = self.terms(teacher, student, labels.clone())
            others = _gradient_norm(self._output_total(terms), parameters) or 1.0
            for title in self.hints:
                pull = _gradient_norm(terms[title], parameters)
                # A layer that already matches has no pull to scale; rounding must not be blown up.
                self.scales[title] = others / pull if pull > 1e-6 * others else 1.0

    def _output_total(self, terms: dict[str, Tensor]) -> Tensor:
        return self.recipe.soft_weight * terms[SOFT] + self.recipe.task_weight * terms[TASK]

    def _grids(self, teacher: Outputs, student: Outputs) -> list[tuple[Tensor, Tensor]]:
        return [
            (
                ours.as_grid(student.features[ours.path]),
                theirs.as_grid(teacher.features[theirs.path]),
            )
            for ours, theirs in zip(self.student_layers, self.teacher_layers, strict=True)
        ]


def _gradient_norm(loss: Tensor, parameters: Sequence[Tensor]) -> float:
    if not loss.requires_grad:
        return 0.0
    gradients = torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
    return nn.utils.get_total_norm(gradients).item()
