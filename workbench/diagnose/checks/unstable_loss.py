"""Did the loss spike, climb back, or stop being finite?"""

import math
from functools import partial

import numpy as np
import pandas as pd

from workbench.diagnose import experiments
from workbench.diagnose.finding import (
    Finding,
    FixTest,
    LackingError,
    grounds,
    severity_of_remainder,
)
from workbench.diagnose.patient import Patient
from workbench.distill.recipe import Recipe

FEWEST_ROWS = 6
FLOOR = 0.25
"""In nats."""
SPIKE = 3.0
CLIMB, HARMFUL_CLIMB = 3.0, 1.5
"""Warming up a converged student can double its loss and do no harm, so the lower figure counts
only if the student trails."""


def check(patient: Patient) -> Finding | None:
    log = patient.log()
    column = next((name for name in ("total", "task", "soft") if name in log.losses), None)
    losses = log.losses[column or log.losses.columns[0]].dropna()
    broken = _broken(log.losses, losses)
    finite = losses[np.isfinite(losses)]
    place = log.losses.index.name
    numbers = {}
    if len(broken):
        fact = f"stopped being finite at {place} {broken[0]:,.0f}"
        numbers[f"first {place} with a loss that is not finite"] = broken[0]
    elif len(finite) < FEWEST_ROWS:
        raise LackingError(f"{FEWEST_ROWS} or more rows of 'loss' in the log")
    else:
        climbs, spikes = _upsets(finite)
        numbers["highest climb, ÷ the lowest loss before"] = climbs.max()
        numbers["tallest spike, ÷ the loss around it"] = spikes.max()
        collapse = _collapse(log.losses, math.log(len(patient.evidence.classes)))
        if collapse is not None:
            fact = f"on the labels went back to the level of guessing by {place} {collapse:,.0f}"
        elif climbs.max() >= (HARMFUL_CLIMB if severity_of_remainder(patient.gap) else CLIMB):
            fact = f"climbed back {climbs.max():.1f}-fold by {place} {climbs.idxmax():,.0f}"
        elif spikes.max() >= SPIKE:
            fact = f"spiked {spikes.max():.1f}-fold at {place} {spikes.idxmax():,.0f}"
        else:
            return None
    recipe = experiments.suggested(patient).but(clip_norm=1.0)
    return Finding(
        cause="unstable-loss",
        severity="serious" if len(broken) else patient.severity_of_habit,
        summary=f"In {log.name} the loss {fact}, which undoes what was learnt before.",
        evidence=grounds(numbers=numbers, exhibits=patient.missed(), curves=log.losses),
        remedy="Lower the learning rate tenfold, warm it up, and clip the gradient's norm at 1.",
        recipe=recipe,
        experiment=partial(_test, patient, recipe),
    )


def _broken(table: pd.DataFrame, main: pd.Series) -> pd.Index:
    """Where a loss stopped being finite for good, or the main one did so repeatedly.

    Scripts write NaN for a term that has not begun, and mixed precision skips an odd step.
    """
    lapses = np.isinf(main) & np.isfinite(main).cummax()
    if lapses.sum() >= max(3, 0.02 * len(main)):
        return main.index[lapses]
    for name, column in table.items():
        logged = column.dropna()
        to_the_end = np.isinf(logged)[::-1].cummin()[::-1]
        if to_the_end.any() and (name == main.name or not to_the_end.all()):
            return logged.index[to_the_end]
    return main.index[:0]


def _collapse(table: pd.DataFrame, guessing: float) -> float | None:
    """Where the task loss, once low, stayed near chance. A large hint hides that in the total."""
    if "task" not in table:
        return None
    task = table["task"].dropna()
    lost = task.rolling(max(3, len(task) // 10)).min() > 0.85 * guessing
    lost &= task.cummin() < 0.25 * guessing
    return float(task.index[lost][0]) if lost.any() else None


def _upsets(losses: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The smoothed loss over its lowest so far, and each loss over those around it.

    A floor is added, because near zero a batch with one hard image is already a tenfold jump.
    """
    window = int(np.clip(len(losses) // 10, 1, 25))
    lifted = losses.abs() + max(FLOOR, 0.15 * losses.abs().head(3).median())
    around = lifted.rolling(max(5, window), center=True, min_periods=1).median()
    noise = 1.5 * np.log(lifted / around).abs().median()
    smooth = lifted.rolling(window).median()
    # The first loss is of the untouched student, but of one batch only.
    lowest = smooth.cummin().clip(upper=lifted.iloc[0] * np.exp(2 * noise))
    spikes = lifted / around
    spikes = spikes.where((np.log(spikes) > 6 * noise) & (lifted.diff() > 0), 1.0)
    surge = lifted.rolling(min(window, 7)).median() / lifted.head(3).max()  # too brief for `smooth`
    return np.fmax(smooth / lowest, surge).fillna(1.0), spikes


def _test(patient: Patient, recipe: Recipe) -> FixTest:
    before = patient.log().recipe
    if before:
        plain = recipe.but(learning_rate=before.learning_rate, clip_norm=before.clip_norm)
        return experiments.beside_recipe(patient, recipe, plain)
    sides = ("After a short run at a safe rate", "before")
    return experiments.between(experiments.trained(patient, recipe), "start", sides)
