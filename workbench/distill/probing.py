"""The gradients that a recipe's losses would give the student, before any training."""

import numpy as np
from torch import Tensor

from workbench.cache import Arrays
from workbench.distill.custom import revisions
from workbench.distill.hints import HINT_METHODS
from workbench.distill.job import Plan, soft_targets
from workbench.distill.losses import SOFT_LOSSES
from workbench.distill.objective import CALIBRATION_IMAGES, HINT, SOFT, Lesson, Objective
from workbench.distill.readings import pairs_of
from workbench.distill.recipe import FEWEST_COMPARED, Recipe
from workbench.distill.schedules import phase_at
from workbench.distill.suggestion import completed, suggested_recipe
from workbench.distill.teaching import held_out_lesson
from workbench.errors import WorkbenchError, unknown
from workbench.measure.evidence import Evidence
from workbench.measure.gradients import TASK, sampled_rows, statistics, task_statistics
from workbench.models.taps import differentiable
from workbench.names import STUDENT

BATCH_IMAGES = 8
LOSS_SETTINGS = {
    "teachers", "mixing", "consensus_strength", "soft_loss", "standardise", "temperature",
    "temperature_schedule", "hints", "soft_weight", "task_weight", "specialty", "soft_classes",
}  # fmt: skip


def loss_statistics(evidence: Evidence, name: str, loss: str, given: Recipe | None) -> Arrays:
    """Gradient statistics that include `loss`; the soft-label and hint losses share one pass.

    A loss that is defined on a batch has its variance across batches of eight.
    """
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
    if loss == SOFT and not recipe.uses_teachers:
        raise WorkbenchError("The recipe uses no teacher; give soft_weight a value above 0.")
    if evidence.model(name) is not evidence.model(STUDENT):
        raise WorkbenchError(
            f"Only the student has a {loss} loss; for {name}, ask for loss='task'."
        )
    per_image = {
        SOFT: SOFT_LOSSES[recipe.soft_loss].per_image,
        HINT: all(HINT_METHODS[hint.method].per_image for hint in recipe.hints),
    }
    rows = sampled_rows(evidence)
    size = 1 if per_image[loss] else min(BATCH_IMAGES, len(rows) // 2)
    if size < FEWEST_COMPARED and not per_image[loss]:
        raise WorkbenchError(
            f"This {loss} loss compares images, so its variance needs six or more and has "
            f"{len(rows)}; add validation images, or raise sample_size."
        )
    units = rows[: len(rows) // size * size].reshape(-1, size)

    def measure() -> Arrays:
        plan, student = Plan(recipe, pairs_of(recipe, evidence.model)), evidence.model(STUDENT)
        soft = soft_targets(evidence, recipe)
        temperature = phase_at(recipe, 0, soft.purity).temperature

        def lesson(rows: np.ndarray) -> Lesson:
            samples = [evidence.samples[row] for row in rows]
            return held_out_lesson(
                plan, evidence.model, samples, evidence.labels[rows], evidence.pictures
            )

        with differentiable():
            objective = Objective(soft, plan.pairs)
            if plan.pairs:
                objective.calibrate(student, lesson(rows[:CALIBRATION_IMAGES]), training=False)

        # A Grad-CAM hint reaches the weights a second way, through its own backward pass.
        may_batch = size == 1 and all(pair.student.reading != "gradcam" for pair in plan.pairs)
        terms_of = objective.summed_terms if may_batch else objective.terms

        def losses(rows: np.ndarray) -> dict[str, Tensor]:
            terms = terms_of(student, lesson(rows), temperature)
            if plan.pairs:
                terms[HINT] = objective.hint_total(terms)
            return {
                name: term
                for name, term in terms.items()
                if name == TASK or per_image.get(name) == per_image[loss]
            }

        return statistics(student, units, losses, may_batch)

    # A user's own method may be redefined under the same name.
    custom = revisions(recipe)
    settings = (units.shape, recipe.model_dump(include=LOSS_SETTINGS), custom)
    return evidence.remember(
        "loss gradients", [*recipe.teachers, STUDENT], settings, measure, disk=not custom
    )
