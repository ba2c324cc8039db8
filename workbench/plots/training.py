"""The figures of hints, runs and sweeps."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench.distill import comparison
from workbench.distill.job import teachers_together
from workbench.distill.recipe import Hint, Recipe
from workbench.distill.run import Run
from workbench.errors import unknown
from workbench.figures import overlays, training
from workbench.figures.cards import Card, card
from workbench.measure.evidence import Evidence, Rows
from workbench.names import STUDENT
from workbench.plots import galleries, summaries

if TYPE_CHECKING:
    from workbench.study import Study


class TrainingPlots:
    _study: "Study"
    _evidence: Evidence

    def hint_pair(
        self,
        hint: Hint,
        image: int = 0,
        teacher: str | None = None,
        gradients: Recipe | None = None,
    ) -> Card:
        """Both activations on `image`; and, given a recipe, the hint's gradients within it."""
        study, layers = self._study, (hint.teacher_layer, hint.student_layer)
        names = (self._evidence.teacher(teacher), STUDENT)
        maps = [
            overlays.address(
                overlays.activity(study.activity(name, image, [path])[path], galleries.SIDE)
            )
            for name, path in zip(names, layers, strict=True)
        ]
        return card(
            "pair",
            layers=layers,
            facts=study.rank_hints(teacher, layers[:1], layers[1:]).iloc[0],
            photo=overlays.address(galleries.photos(self._evidence, self._evidence.rows(image))[0]),
            maps=maps,
            gradients=gradients and study.hint_gradients(gradients.but(hints=[hint], mixup=0)),
        )

    def hint_ranking(
        self,
        teacher: str | None = None,
        best: int = 3,
        gains: pd.DataFrame | None = None,
        afresh: bool = False,
    ) -> Card:
        table = self._study.rank_hints(teacher, afresh=afresh).head(best)
        return card("ranking", table=table, gains=gains)

    def run_epochs(self, run: Run, measure: str = "accuracy") -> go.Figure:
        """Also "agreement", "kl" or "heatmap_agreement"."""
        _check(measure, training.EPOCH_MEASURES)
        recipe, evidence = run.recipe, self._evidence
        teacher = (teachers_together(evidence, recipe).argmax(1) == evidence.labels).mean()
        return training.by_epoch(run.history, measure, recipe.epochs, teacher)

    def run_steps(self, run: Run, measure: str = "losses") -> go.Figure:
        """Also "weights", "temperature", "gradient_norm" or "learning_rate"."""
        _check(measure, training.STEP_MEASURES)
        recipe = run.recipe
        return training.by_step(
            run.steps, measure, [hint.title for hint in recipe.hints], recipe.epochs
        )

    def run_result(self, run: Run) -> Card:
        return summaries.run_result(run)

    def before_and_after(self, run: Run, images: Rows | None = None, opacity: float = 0.7) -> Card:
        """By default on a seeded three of the images that only the teacher got right."""
        before, teacher = self._evidence, self._evidence.teacher(run.recipe.teachers[0])
        if images is None:
            missed = before.correct(teacher) & ~before.correct(STUDENT)
            images = before.order[np.argsort(~missed[before.order], kind="stable")[:3]]
        after = self._study.with_student(run.student).evidence
        return galleries.before_and_after(before, after, before.rows(images), teacher, opacity)

    def compare(self, runs: Sequence[Run] | None = None, marked: Sequence[int] = ()) -> Card:
        """The table of `study.compare`. The `marked` rows get the colours of `compare_epochs`."""
        colours = dict(zip(marked, training.RUN_COLOURS, strict=False))
        return card("runs", table=self._study.compare(runs), colours=colours)

    def compare_epochs(
        self,
        runs: Sequence[Run] | None = None,
        marked: Sequence[int] | None = None,
        measure: str = "accuracy",
    ) -> go.Figure:
        """Curves, averaged over seeds, of the `marked` rows of `study.compare`, or of all."""
        _check(measure, training.EPOCH_MEASURES)
        groups = comparison.by_recipe(self._study.stored_runs() if runs is None else runs)
        names = comparison.labels(groups)
        rows = range(len(groups)) if marked is None else marked
        return training.compared(
            {names[row]: pd.concat(run.history for run in groups[row]) for row in rows}, measure
        )


def _check(measure: str, known: dict) -> None:
    if measure not in known:
        raise unknown("measure", measure, known)
