"""Did a hint drown the other terms, or do nothing?"""

import math
from functools import partial

import numpy as np
import pandas as pd

from workbench.diagnose import experiments
from workbench.diagnose.finding import Finding, LackingError, grounds
from workbench.diagnose.log import Log
from workbench.diagnose.patient import Patient
from workbench.distill.hints import HINT_METHODS
from workbench.distill.recipe import Recipe
from workbench.formulas.intervals import Estimate, resampled

DROWNS, VANISHES = 8.0, 0.03
"""A hint's pull against the other terms together."""
STALLED = 0.02
FEWEST_ROWS = 6


def dominates(patient: Patient) -> Finding | None:
    log = patient.log()
    pulls = _pulls(log)
    name = max(pulls, key=lambda one: pulls[one], default=None)
    if name is None or sum(pulls.values()) < DROWNS:
        return None
    pull = sum(pulls.values())
    summary = (
        f"In {log.name} the hints' {log.basis} was {pull:,.0f} times that of the labels and soft "
        "labels together, so the student hardly trained on the classes."
    )
    remedy = f"Divide the weight of {name!r} by about {pull:,.0f}."
    return _finding(patient, "hint-dominates", summary, remedy, name, pull)


def inactive(patient: Patient) -> Finding | None:
    log = patient.log()
    for name, pull in log.pulls.items():
        losses = log.losses[name].dropna()
        fall = _fall(losses)
        if len(losses) and not losses.any():
            cause, remedy = "was 0 at every step", "Check its layers and its mask."
        elif pull < VANISHES:
            cause = f"had {pull:.2%} of the other terms' {log.basis}"
            remedy = "Raise its weight until it pulls about as hard as they do."
        elif fall and fall.high < STALLED:
            cause = "never fell"
            remedy = "Check that its gradient reaches the student, or choose other layers."
        else:
            continue
        summary = f"In {log.name} the hint {name!r} {cause}, so it taught nothing."
        return _finding(patient, "hint-inactive", summary, remedy, name, min(pull, VANISHES))
    _pulls(log)  # raises if the log can't clear the hints
    return None


def _pulls(log: Log) -> dict[str, float]:
    if not (log.pulls or log.recipe):
        raise LackingError("a 'hint_loss' column in the log, if the run had a hint")
    if any(map(math.isnan, log.pulls.values())):
        raise LackingError(
            "a 'hint_weight' column in the log, or every term of the total, to weigh the hint by"
        )
    return log.pulls


def _fall(losses: pd.Series) -> Estimate | None:
    """From the first fifth of the log to the last, as a share."""
    values = losses[losses < math.inf].to_numpy()
    part = max(2, len(values) // 5)
    if len(values) < FEWEST_ROWS or not values[:part].all():
        return None
    ends = np.column_stack([values[:part], values[-part:]])
    return resampled(
        ends[:: max(1, part // 2000)], lambda two: 1 - two[:, 1].sum() / two[:, 0].sum()
    )


def _finding(
    patient: Patient, cause: str, summary: str, remedy: str, name: str, pull: float
) -> Finding:
    log, recipe = patient.log(), _balanced(patient)
    fall = _fall(log.losses[name].dropna())
    plain = recipe.but(hint_weight=pull if pull > VANISHES else 0)
    return Finding(
        cause=cause,
        severity=patient.severity_of_habit,
        summary=summary,
        evidence=grounds(
            {"fall in the hint's loss": fall} if fall else {},
            numbers={f"its {log.basis} ÷ the other terms'": log.pulls[name]}
            if math.isfinite(log.pulls[name])
            else {},
            exhibits=patient.missed(),
            curves=log.losses,
        ),
        remedy=remedy,
        recipe=recipe,
        experiment=partial(experiments.beside_recipe, patient, recipe, plain),
    )


def _balanced(patient: Patient) -> Recipe:
    """With the run's own hints where they are known and carry a gradient, at a weight of 1."""
    log, recipe = patient.log(), experiments.suggested(patient)
    if log.recipe is None or set(log.recipe.teachers) != {patient.teacher}:
        return recipe
    live = [hint for hint in log.recipe.hints if log.losses[hint.title].any()]
    live = [hint for hint in live if hint.method in HINT_METHODS]
    return recipe.but(hints=[one.but(weight=1 / len(live)) for one in live]) if live else recipe
