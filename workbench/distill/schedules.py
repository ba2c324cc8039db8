"""How a recipe's settings move during a run.

Each rule is a pure function of the progress (0 to 1) and of the history so far, one row per
evaluation from epoch 0. So a resumed run, and a control, decide exactly as the run did.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from workbench.distill.recipe import Recipe

History = Sequence[Mapping[str, float]]

WARM_UP_SHARE = 0.1
LAST_STAGE = 0.7
FLAT_SHARE = 0.01
"""A validation hint loss that falls by less than this share in a window is flat."""


@dataclass(frozen=True)
class Phase:
    """The weights of the three terms, and the temperature; None is one per image."""

    soft_weight: float
    hint_weight: float
    task_weight: float
    temperature: float | None


def window(recipe: Recipe) -> int:
    """Five epochs, or in a shorter run a tenth of them; never fewer than two."""
    return min(5, max(2, round(recipe.epochs / 10)))


def phase_at(recipe: Recipe, progress: float, purity: float, history: History = ()) -> Phase:
    stated = Phase(
        recipe.soft_weight, recipe.hint_weight, recipe.task_weight, _temperature(recipe, progress)
    )
    by_confidence = Phase(0.5 + 0.3 * purity, 0.3 - 0.2 * purity, 0.2, stated.temperature)
    match recipe.weight_schedule:
        case "constant":
            return stated
        case "feedback":
            soft = _feedback(history, window(recipe))
            return replace(stated, soft_weight=soft, task_weight=round(1 - soft, 9))
        case "four-stage" if progress < 0.2:
            return Phase(0, 0, 1, stated.temperature)
        case "four-stage" if progress < 0.5:
            return Phase(0, 1, 0, stated.temperature)
        case "four-stage" if progress < LAST_STAGE:
            return Phase(1, 0, 0.5, None)
    return by_confidence


def _temperature(recipe: Recipe, progress: float) -> float | None:
    if recipe.temperature_schedule != "staged":
        return recipe.temperature if recipe.temperature_schedule == "constant" else None
    return 8 - 5 * max(0.0, progress - 0.3) / 0.4 if progress < 0.7 else 2.0


def _feedback(history: History, epochs: int) -> float:
    soft = 0.3
    for before, after in pairwise(history[::epochs]):
        points = 100 * (after["accuracy"] - before["accuracy"])
        change = -0.05 if points > 0.3 else 0.05 if points < 0.05 else 0.0
        soft = min(1.0, max(0.0, round(soft + change, 9)))
    return soft


def learning_rate(recipe: Recipe, progress: float, span: float) -> float:
    """A linear warm-up, under a cosine decay. `span` is this step's share of the run."""
    warm = min(1.0, (progress + span) / WARM_UP_SHARE)
    floor = 0.0
    if recipe.weight_schedule == "four-stage":
        progress, floor = max(0.0, progress - LAST_STAGE) / (1 - LAST_STAGE), 0.1
    decay = floor + (1 - floor) * (1 + math.cos(math.pi * progress)) / 2
    return (recipe.learning_rate or 0.0) * warm * decay


def clip_norm(recipe: Recipe, progress: float) -> float:
    is_last_stage = recipe.weight_schedule == "four-stage" and progress >= LAST_STAGE
    return min(recipe.clip_norm or math.inf, 2.0 if is_last_stage else math.inf)


def plateaus(recipe: Recipe, history: History) -> int:
    """How often the validation hint loss has been flat for a window in which hints had weight."""
    count = 0
    losses: list[float] = []
    for row in history if recipe.plateau_rule else ():
        losses = [*losses, row["hint_loss"]] if row["hint_weight"] else [row["hint_loss"]]
        recent = losses[-window(recipe) - 1 :]
        if len(recent) > window(recipe) and min(recent[1:]) > (1 - FLAT_SHARE) * recent[0]:
            count, losses = count + 1, losses[-1:]
    return count


def stops_early(recipe: Recipe, history: History) -> bool:
    """Whether validation KL, at T = 1, has stalled for a window in which soft labels had weight."""
    recent = list(pairwise(history))[-window(recipe) :]
    return (
        recipe.kl_early_stop
        and len(recent) == window(recipe)
        and all(
            after["soft_weight"] and before["kl"] - after["kl"] < 0.001 for before, after in recent
        )
    )
