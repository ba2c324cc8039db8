"""Joins a study's tables to the figures that draw them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd
import plotly.graph_objects as go

from workbench.distill.recipe import Hint, Recipe
from workbench.figures import gradients, layers, overlays, overview, soft_labels, teachers, training
from workbench.figures.cards import Card, card
from workbench.figures.style import colours
from workbench.measure.evidence import Rows
from workbench.names import STUDENT
from workbench.plots import galleries, summaries
from workbench.plots.deployment import DeploymentPlots
from workbench.plots.findings import FindingPlots
from workbench.plots.heatmaps import HeatmapPlots
from workbench.plots.training import TrainingPlots

if TYPE_CHECKING:
    from workbench.study import Study


class Plots(DeploymentPlots, FindingPlots, HeatmapPlots, TrainingPlots):
    """Each method gives a Plotly figure, or a card of HTML; both display in a notebook."""

    def __init__(self, study: "Study") -> None:
        self._study, self._evidence = study, study.evidence

    def _pair(self, teacher: str | None) -> tuple[str, str]:
        return self._evidence.teacher(teacher), STUDENT

    def context(self) -> Card:
        """What is studied, how each model is prepared, and what was skipped."""
        study, models = self._study, self._evidence.models
        return card(
            "context",
            name=study.data.name,
            facts=f"{len(study.data.val):,} validation images, {len(study.classes):,} classes",
            fitted=[name for name, one in models.items() if one.model.spec.head == "fitted"],
            notes=study.notes,
            skipped=study.skipped,
        )

    def headline(self, teacher: str | None = None) -> Card:
        study = self._study
        return summaries.headline(
            study.overview(teacher), self._evidence.teacher(teacher), study.gap(teacher)
        )

    def overview(self, teacher: str | None = None) -> Card:
        return card(
            "models", table=self._study.overview(teacher), teacher=self._evidence.teacher(teacher)
        )

    def by_set(self, teacher: str | None = None) -> Card:
        return card("sets", table=self._study.by_set(teacher))

    def at_threshold(self, threshold: float = 0.5, positive: str | int = 1) -> Card:
        return card("threshold", table=self._study.at_threshold(threshold, positive))

    def class_gap(self, teacher: str | None = None) -> go.Figure:
        return overview.class_gap(self._study.class_gap(teacher))

    def confusion_difference(self, teacher: str | None = None) -> go.Figure:
        table = self._study.confusion_difference(teacher, overview.MOST_CLASSES)
        return overview.confusion_difference(table, len(self._study.classes))

    def images(
        self, images: Rows, models: Sequence[str] | None = None, chosen: int | None = None
    ) -> Card:
        """Thumbnails with each model's answer; by default the first teacher's and the student's."""
        names = list(models or self._pair(None))
        is_pair = len(names) == 2 and names[1] == STUDENT
        captions = dict(zip(("teacher", STUDENT) if is_pair else names, names, strict=True))
        return galleries.thumbnails(self._evidence, self._rows(images), captions, chosen)

    def soft_labels(
        self, image: int, temperature: float = 1.0, teacher: str | None = None
    ) -> go.Figure:
        table = self._study.soft_labels(image, temperature, self._pair(teacher))
        return soft_labels.distribution(table, self._evidence.samples[image].label or "")

    def entropy(self, temperature: float = 1.0, teacher: str | None = None) -> go.Figure:
        theirs, ours = (
            self._study.predictions(temperature, [name])["entropy"].to_numpy()
            for name in self._pair(teacher)
        )
        return soft_labels.entropy_histograms(theirs, ours, len(self._study.classes))

    def entropy_curve(self, temperature: float = 1.0, teacher: str | None = None) -> go.Figure:
        study = self._study
        table = study.entropy_curve(self._pair(teacher))
        return soft_labels.entropy_curve(
            table, len(study.classes), temperature, study.suggested_temperature(teacher)
        )

    def purity(self) -> go.Figure:
        return teachers.purity(self._study.purity())

    def reliability(self, teacher: str | None = None) -> go.Figure:
        return teachers.reliability(self._study.reliability(), self._evidence.teacher(teacher))

    def divergence(self, temperature: float = 1.0, measure: str = "js") -> go.Figure:
        return teachers.divergence(self._study.divergence(temperature, measure), measure)

    def layer_similarity(
        self,
        teacher: str | None = None,
        image: int = 0,
        hints: Sequence[Hint] = (),
        numbered: int | None = None,
        gains: pd.DataFrame | None = None,
        afresh: bool = False,
    ) -> go.Figure:
        """Thumbnails show each layer's activity on `image`, and `hints` are outlined.

        So many of the best-ranked pairs are `numbered`; `gains`, from `try_hints`, are painted in.
        """
        table = self._study.layer_similarity(teacher)
        theirs, ours = (
            {layer.path: layer.shape for layer in self._evidence.stages(name)}
            for name in self._pair(teacher)
        )
        above, beside = (
            {
                path: overlays.address(overlays.activity(values))
                for path, values in self._study.activity(name, image).items()
            }
            for name in self._pair(teacher)
        )
        pairs = {(hint.teacher_layer, hint.student_layer) for hint in hints if not hint.teacher}
        best = (
            list(self._study.rank_hints(teacher, afresh=afresh).index[:numbered])
            if numbered
            else []
        )
        measured = {} if gains is None else gains["gain"].dropna().to_dict()
        return layers.similarity(table, (theirs, ours), (above, beside), pairs, best, measured)

    def gradient_variance(self, teacher: str | None = None, measure: str = "variance") -> go.Figure:
        """The task loss, teacher beside student."""
        names = self._pair(teacher)
        tables = {name: self._study.gradient_variance(name) for name in names}
        return gradients.by_depth(tables, colours(names, names[0]), measure)

    def loss_gradients(self, recipe: Recipe | None = None, measure: str = "variance") -> go.Figure:
        """The student's gradients, for each loss of the recipe."""
        recipe = recipe or self._study.recipe
        terms = ["task", *["soft"] * recipe.uses_teachers, *["hint"] * bool(recipe.hints)]
        tables = {term: self._study.gradient_variance(STUDENT, term, recipe) for term in terms}
        return gradients.by_depth(tables, training.LOSS_COLOURS, measure)
