"""A recipe to start from, and the settings that a recipe may leave open."""

import math
from contextlib import suppress

import torch

from workbench.distill.presets import DEFAULT, PRESETS
from workbench.distill.recipe import Hint, Recipe
from workbench.errors import WorkbenchError, unknown
from workbench.formulas import distributions
from workbench.measure.evidence import Evidence
from workbench.measure.scores import gap, multiply_adds_of
from workbench.models.cost import parameter_count
from workbench.names import STUDENT

ARITHMETIC_BUDGET = 6e12
"""Multiply-adds: under two minutes on two cores."""
PIXEL_COST = 30_000
"""A small student waits for memory, not for arithmetic; this is that time in multiply-adds."""
MOST_EPOCHS = 8
FAR_BEHIND = 0.3
"""The gap in accuracy from which a student has more to learn than to lose."""


def suggested_temperature(evidence: Evidence, teacher: str, standardise: bool = False) -> float:
    logits = torch.from_numpy(evidence.logits(teacher))
    return distributions.suggested_temperature(
        distributions.standardised(logits) if standardise else logits
    )


def suggested_recipe(evidence: Evidence, teacher: str, preset: str = DEFAULT) -> Recipe:
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    chosen = PRESETS[preset]
    temperature = suggested_temperature(
        evidence, teacher, chosen.settings.get("standardise", False)
    )
    return Recipe(
        teachers=(teacher,),
        temperature=round(temperature, 1),
        hints=deepest_hint(evidence, teacher, chosen.hint) if chosen.hint else (),
        epochs=_epochs(evidence, teacher),
        **chosen.settings,
    )


def deepest_hint(evidence: Evidence, teacher: str, method: str) -> tuple[Hint, ...]:
    """Between the deepest grids that the predictions depend on; none if a network has no grid."""
    with suppress(WorkbenchError, IndexError), evidence.lock:
        theirs, ours = (
            [layer.path for layer in evidence.model(name).anatomy.influential if layer.cells > 1]
            for name in (teacher, STUDENT)
        )
        return (Hint(teacher_layer=theirs[-1], student_layer=ours[-1], method=method),)
    return ()


def completed(evidence: Evidence, recipe: Recipe) -> Recipe:
    """The recipe with its teacher, its learning rate and any hint that it implies filled in."""
    if not isinstance(recipe, Recipe):
        raise WorkbenchError(
            f"A {type(recipe).__name__} is not a recipe; build one with wb.Recipe(...), or read "
            "one with wb.Recipe.read(path)."
        )
    teachers = [evidence.teacher(name) for name in recipe.teachers] or evidence.teachers[:1]
    needs_hint = recipe.weight_schedule == "four-stage"
    hints = recipe.hints or (deepest_hint(evidence, teachers[0], "masked") if needs_hint else ())
    if needs_hint and not hints:
        raise WorkbenchError("Four-stage training needs a hint; name one with hints=.")
    rate = recipe.learning_rate or suggested_rate(evidence, recipe.afresh)
    return recipe.but(teachers=teachers, hints=hints, learning_rate=rate)


def shortfall(evidence: Evidence, teacher: str, afresh: bool) -> float:
    """0 for a student level with the teacher or ahead, up to 1 for one far behind or untrained."""
    return 1.0 if afresh else min(1.0, max(0.0, gap(evidence, teacher).value) / FAR_BEHIND)


def _epochs(evidence: Evidence, teacher: str) -> int:
    # A backward pass costs two forwards, and the control trains too.
    student = 6 * multiply_adds_of(evidence, STUDENT)
    student += PIXEL_COST * math.prod(evidence.model(STUDENT).preprocessing.size)
    per_epoch = max(1, len(evidence.data.train)) * (multiply_adds_of(evidence, teacher) + student)
    return max(1, min(MOST_EPOCHS, int(ARITHMETIC_BUDGET / per_epoch)))


def suggested_rate(evidence: Evidence, afresh: bool) -> float:
    """Lower for a large student, and for one near its teacher, which a high rate would harm.

    It goes by the study's first teacher, so that a sweep over teachers compares them at one rate.
    """
    rate = min(8e-3, 1.2 / parameter_count(evidence.model(STUDENT)) ** 0.5)
    behind = shortfall(evidence, evidence.teachers[0], afresh)
    return float(f"{rate * (0.2 + 0.8 * behind):.1g}")
