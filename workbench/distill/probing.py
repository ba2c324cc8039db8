"""The gradients that a recipe's losses would give the student, before any training."""

import numpy as np
import torch
from torch import Tensor

from workbench.data.samples import Picture
from workbench.data.views import View, viewed
from workbench.distill.objective import CALIBRATION_IMAGES, HINT, SOFT, Objective
from workbench.distill.recipe import Recipe
from workbench.distill.suggestion import completed, suggested_recipe
from workbench.errors import WorkbenchError, unknown
from workbench.measure.cache import Arrays
from workbench.measure.evidence import Evidence
from workbench.measure.gradients import TASK, sampled_rows, statistics, task_statistics
from workbench.models.taps import differentiable
from workbench.names import STUDENT


def loss_statistics(evidence: Evidence, name: str, loss: str, given: Recipe | None) -> Arrays:
    """Gradient statistics that include `loss`; the soft-label and hint losses share one pass."""
    if loss == TASK:
        return task_statistics(evidence, name)
    if loss not in (SOFT, HINT):
        raise unknown("loss", loss, (TASK, SOFT, HINT))
    recipe = completed(
        evidence, suggested_recipe(evidence, evidence.teachers[0]) if given is None else given
    )
    if loss == HINT and not recipe.hints:
        raise WorkbenchError(
            "The recipe has no hints; add one with wb.Recipe(hints=[wb.Hint(...)])."
        )
    teacher = evidence.teacher(recipe.teacher)
    if evidence.model(name) is not evidence.model(STUDENT):
        raise WorkbenchError(
            f"Only the student has a {loss} loss; for {name}, ask for loss='task'."
        )
    rows = sampled_rows(evidence)

    def batch(rows: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        photos = evidence.photos(rows)
        return (
            _teacher_inputs(evidence, teacher, rows, photos),
            evidence.inputs(STUDENT, rows),
            torch.tensor(evidence.labels[rows]),
        )

    def measure() -> Arrays:
        with differentiable():
            objective = Objective(recipe, evidence.model(teacher), evidence.model(STUDENT))
            objective.calibrate(*batch(rows[:CALIBRATION_IMAGES]))

        def losses(row: int) -> dict[str, Tensor]:
            theirs, ours, label = batch(np.array([row]))
            terms = objective.terms(*objective.observe(theirs, ours), label)
            hint = objective.hint_total(terms)
            return {TASK: terms[TASK], SOFT: terms[SOFT]} | (
                {HINT: hint} if isinstance(hint, Tensor) else {}
            )

        return statistics(evidence.model(STUDENT), rows, losses)

    settings = recipe.model_dump(include={"temperature", "hints", "soft_weight", "task_weight"})
    return evidence.remember("loss gradients", [teacher, STUDENT], (len(rows), settings), measure)


def _teacher_inputs(
    evidence: Evidence, teacher: str, rows: np.ndarray, photos: list[Picture]
) -> Tensor:
    """As in training, the teacher sees the student's crop, so that their grids line up."""
    boxes = evidence.boxes[STUDENT][rows]
    if np.array_equal(boxes, evidence.boxes[teacher][rows]):
        return evidence.inputs(teacher, rows)
    views = [View(tuple(box), mirrored=False) for box in boxes]
    return viewed(photos, views, evidence.model(teacher).preprocessing)
