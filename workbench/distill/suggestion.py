"""A recipe to start from, and the settings that a recipe may leave open."""

from contextlib import suppress

import torch

from workbench.distill.recipe import Hint, Recipe
from workbench.errors import WorkbenchError
from workbench.formulas import distributions
from workbench.measure.evidence import Evidence
from workbench.measure.scores import gap, overview
from workbench.models.cost import parameter_count
from workbench.names import STUDENT

ARITHMETIC_BUDGET = 1.5e13
"""Multiply-adds: a few minutes on two cores."""
MOST_EPOCHS = 8


def suggested_temperature(evidence: Evidence, teacher: str) -> float:
    return distributions.suggested_temperature(torch.from_numpy(evidence.logits(teacher)))


def suggested_recipe(evidence: Evidence, teacher: str) -> Recipe:
    """The suggested temperature, and an attention hint between the deepest useful grids."""
    hints = []
    with suppress(WorkbenchError), evidence.lock:  # a network without a grid takes no hint
        theirs, ours = (
            [layer.path for layer in evidence.model(name).anatomy.influential if layer.cells > 1]
            for name in (teacher, STUDENT)
        )
        hints = [Hint(teacher_layer=theirs[-1], student_layer=ours[-1])] if theirs and ours else []
    cost = overview(evidence, teacher)["multiply_adds"]
    # A backward pass costs two forwards, and the control trains too.
    per_epoch = len(evidence.data.train) * (cost[teacher] + 6 * cost[STUDENT])
    return Recipe(
        teacher=teacher,
        temperature=round(suggested_temperature(evidence, teacher), 1),
        hints=tuple(hints),
        epochs=max(1, min(MOST_EPOCHS, round(ARITHMETIC_BUDGET / max(per_epoch, 1)))),
    )


def completed(evidence: Evidence, recipe: Recipe) -> Recipe:
    """The recipe with its teacher and learning rate filled in."""
    if not isinstance(recipe, Recipe):
        raise WorkbenchError(
            f"A {type(recipe).__name__} is not a recipe; build one with wb.Recipe(...)."
        )
    teacher = evidence.teacher(recipe.teacher)
    return recipe.but(
        teacher=teacher, learning_rate=recipe.learning_rate or _learning_rate(evidence, teacher)
    )


def _learning_rate(evidence: Evidence, teacher: str) -> float:
    """Lower for a large student, and for one near its teacher, which a high rate would harm."""
    rate = min(8e-3, 1.2 / parameter_count(evidence.model(STUDENT)) ** 0.5)
    distance = min(1.0, max(0.0, gap(evidence, teacher).value) / 0.3)
    return float(f"{rate * (0.2 + 0.8 * distance):.1g}")
