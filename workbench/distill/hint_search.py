"""Which pair of layers to hint: facts about a pair, a ranking, and short trials.

A student that is far behind gains most from deep hints. One near its teacher has little to gain,
and loses least where the layers already agree. So the ranking moves from depth to CKA as the gap
closes; docs/benchmarks.md has the sweeps.
"""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from workbench.distill import sweeps
from workbench.distill.objective import HINT
from workbench.distill.probing import loss_statistics
from workbench.distill.recipe import Hint, Recipe
from workbench.distill.suggestion import completed, shortfall
from workbench.distill.sweeps import Sweep
from workbench.errors import WorkbenchError
from workbench.formulas.intervals import paired_difference
from workbench.measure.evidence import Evidence
from workbench.measure.gradients import variance_table
from workbench.measure.similarity import LayerChoice, chosen_layers, layer_similarity
from workbench.names import STUDENT

Pairs = int | Iterable[tuple[str, str]]
"""Paths of the teacher's and the student's layer, or how many of the best-ranked pairs."""
PAIR = ["teacher_layer", "student_layer"]


def pair_table(
    evidence: Evidence,
    teacher: str,
    teacher_layers: LayerChoice,
    student_layers: LayerChoice,
    afresh: bool,
) -> pd.DataFrame:
    """Each pair's shapes, CKA and depths, the most promising first."""
    similarity = layer_similarity(evidence, teacher, teacher_layers, student_layers)
    rows = [
        {
            "teacher_layer": theirs.path,
            "student_layer": ours.path,
            "teacher_shape": theirs.shape,
            "student_shape": ours.shape,
            "has_grids": min(theirs.cells, ours.cells) > 1,
            "channel_ratio": ours.channels / theirs.channels,
            "cka": similarity.loc[theirs.path, ours.path],
            "teacher_depth": _depth(evidence, teacher, theirs.path),
            "student_depth": _depth(evidence, STUDENT, ours.path),
        }
        for theirs in chosen_layers(evidence, teacher, teacher_layers)
        for ours in chosen_layers(evidence, STUDENT, student_layers)
    ]
    table = pd.DataFrame(rows).set_index(PAIR)
    depth = (2 * table["student_depth"] + table["teacher_depth"]) / 3
    behind = shortfall(evidence, teacher, afresh)
    score = behind * depth + (1 - behind) * table["cka"].fillna(0).clip(lower=0)
    table["score"] = score.where(table["has_grids"]).fillna(0)
    table["why"] = [_why(row, behind) for _, row in table.iterrows()]
    return table.sort_values("score", ascending=False, kind="stable")


def _depth(evidence: Evidence, name: str, path: str) -> float:
    """The share of the stages with a useful grid that end by this layer; NaN past the last."""
    with evidence.lock:
        anatomy = evidence.model(name).anatomy
        order = list(anatomy.calls)
        ends = [order.index(stage.path) for stage in anatomy.influential if stage.cells > 1]
    place = order.index(path)
    return float(np.mean(np.array(ends) <= place)) if ends and place <= max(ends) else np.nan


def _why(pair: pd.Series, behind: float) -> str:
    if not pair["has_grids"]:
        return "One layer has no grid, so only pooled features can be matched."
    if pair[["teacher_depth", "student_depth"]].isna().any():
        return "The prediction doesn't depend on one layer's grid."
    if behind < 0.5:
        if np.isnan(pair["cka"]):
            return "One layer is the same for every image, so the two can't be compared."
        return (
            f"CKA is {pair['cka']:.2f}. This student has little to gain, so pairs rank mostly by "
            "how well they already agree."
        )
    depth = pair["teacher_depth"]
    third = bisect_left((1 / 3, 2 / 3), depth)
    place = "deepest" if depth == 1 else ("early", "middle", "late")[third]
    return (
        f"Trains {pair['student_depth']:.0%} of the student's stages on the teacher's {place} "
        "features."
    )


def pair_gradients(evidence: Evidence, recipe: Recipe) -> pd.Series:
    """The gradient of the recipe's hints, over all the parameters that it reaches."""
    arrays = loss_statistics(evidence, STUDENT, HINT, recipe)
    reached = arrays[f"{HINT} squared norms"].any(0)
    if not reached.any():
        raise WorkbenchError(
            "The hint has no gradient on these images; choose another pair or method."
        )
    groups = np.where(reached, "reached", "not reached").tolist()
    table = variance_table(evidence.model(STUDENT), arrays, HINT, groups)
    return table.loc[
        "reached", ["variance", "noise_to_signal", "cosine_with_task", "images"]
    ].rename(None)


@dataclass(frozen=True)
class HintTrials(Sweep):
    """A short run without a hint, then one with each hint."""

    @property
    def call(self) -> str:
        """The Python that repeats them."""
        first, pairs = self.groups[1][0].recipe, [tuple(pair) for pair in self.gains.index]
        return f"study.try_hints({first.but(epochs=2 * first.epochs)!r}, {pairs})"

    @property
    def gains(self) -> pd.DataFrame:
        """Validation accuracy gained over no hint, with a paired 95% interval; NaN until known."""
        plain, *hinted = (
            np.mean([run.hits("val")["student"] for run in group], axis=0)
            if all(run.state == "finished" for run in group)
            else None
            for group in self.groups
        )
        rows = []
        for group, hits in zip(self.groups[1:], hinted, strict=True):
            row = group[0].recipe.hints[0].model_dump(include={*PAIR, "method"})
            if plain is not None and hits is not None:
                gain = paired_difference(hits, plain)
                row |= {"gain": gain.value, "low": gain.low, "high": gain.high}
            rows.append(row)
        table = pd.DataFrame(rows, columns=[*PAIR, "method", "gain", "low", "high"])
        return table.set_index(PAIR).sort_values("gain", ascending=False, kind="stable")


def trial_recipes(recipe: Recipe, pairs: Iterable[tuple[str, str]]) -> list[Recipe]:
    """Half the recipe's epochs, with the method of its first hint, and nothing on a schedule."""
    like = next(
        (hint for hint in recipe.hints if hint.teacher is None),
        Hint(teacher_layer="", student_layer=""),
    )
    hints = [[like.but(teacher_layer=theirs, student_layer=ours)] for theirs, ours in pairs]
    if not hints:
        raise WorkbenchError("There is no pair of layers to try; give one or more.")
    short = recipe.but(
        hints=(),
        epochs=max(1, recipe.epochs // 2),
        weight_schedule="constant",
        mixup=0 if like.is_spatial else recipe.mixup,
        plateau_rule=False,
        kl_early_stop=False,
    )
    return short.varied(hints=[[], *hints])


def start_trials(
    evidence: Evidence, recipe: Recipe, pairs: Pairs, seeds: Iterable[int] | None, runs: Path
) -> HintTrials:
    if isinstance(pairs, int):
        teacher = completed(evidence, recipe).teachers[0]
        ranked = pair_table(evidence, teacher, "stages", "stages", recipe.afresh)
        pairs = list(ranked.index[: max(0, pairs)])
    pairs = [(theirs, ours) for theirs, ours in np.reshape(list(pairs), (-1, 2)).tolist()]
    groups = sweeps.with_seeds(trial_recipes(recipe, pairs), seeds)
    return HintTrials(sweeps.start(evidence, groups, runs).groups)
