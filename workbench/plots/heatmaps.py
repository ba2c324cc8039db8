"""The figures of heatmaps, and of the checks on them."""

from typing import TYPE_CHECKING

import numpy as np
import plotly.graph_objects as go

from workbench.data.preprocessing import thumbnail
from workbench.figures import faithfulness, overlays
from workbench.figures.cards import Card, Frame, card
from workbench.measure import single
from workbench.measure.evidence import Evidence, Rows
from workbench.measure.heatmaps import Target
from workbench.measure.single import Region, Subject
from workbench.names import STUDENT
from workbench.plots import galleries, summaries

if TYPE_CHECKING:
    from workbench.study import Study

SHOWN_CLASSES = 3


class HeatmapPlots:
    _study: "Study"
    _evidence: Evidence

    def _rows(self, images: Rows) -> np.ndarray:
        return self._evidence.rows(images) if np.size(images) else np.zeros(0, np.int64)

    def heatmaps(
        self,
        images: Rows,
        teacher: str | None = None,
        target: Target = None,
        teacher_layer: str | None = None,
        student_layer: str | None = None,
        opacity: float = 0.7,
        method: str = "gradcam",
        versus: Target = None,
    ) -> Card:
        """Photo, teacher, student and difference, for `target`; by default the true class."""
        name, paths = self._evidence.teacher(teacher), (teacher_layer, student_layer)
        rows, pins = self._rows(images), self._study.pins["note"].to_dict()
        return galleries.comparison(
            self._evidence, rows, name, paths, target, opacity, method, versus, pins
        )

    def pins(self) -> Card:
        return galleries.pinned(self._evidence, self._study.pins["note"].to_dict())

    def heatmap_agreement(self, teacher: str | None = None) -> Card:
        study = self._study
        return summaries.heatmap_headline(
            study.heatmap_yardsticks(teacher), study.heatmap_agreement(teacher)
        )

    def heatmap_checks(self, teacher: str | None = None, method: str = "gradcam") -> Card:
        """Both models' verdicts, in words."""
        table = self._study.heatmap_checks([self._evidence.teacher(teacher), STUDENT], [method])
        return card("checks", table=table.set_axis(["teacher", "student"]))

    def heatmap_curves(self, model: str = STUDENT, method: str = "gradcam") -> go.Figure:
        return faithfulness.curves(self._study.heatmap_curves(model, method), model == STUDENT)

    def explanation(
        self,
        image: Subject,
        blank: Region | None = None,
        teacher: str | None = None,
        method: str = "gradcam",
        opacity: float = 0.7,
    ) -> Card:
        """One picture: each model's answers, its map for the first, and what blanking does."""
        evidence = self._evidence
        whole = single.opened(evidence, image)
        picture = single.blanked(whole, blank)
        photo = thumbnail(picture, galleries.SIDE)
        columns = []
        for role, name in (("teacher", evidence.teacher(teacher)), ("student", STUDENT)):
            if isinstance(image, int) and blank is None and method == "gradcam":
                now = single.as_surveyed(evidence, name, image)
            else:
                now = single.explained(evidence, name, picture, method)
            before = (
                now.probabilities if blank is None else single.probabilities(evidence, name, whole)
            )
            likely = np.argsort(-np.maximum(now.probabilities, before))[:SHOWN_CLASSES]
            answers = [
                (
                    evidence.classes[one],
                    None if blank is None else before[one],
                    now.probabilities[one],
                )
                for one in likely[np.argsort(-now.probabilities[likely])]
            ]
            frame = galleries.heated(photo, now.on_the_whole(photo.size[::-1]), opacity)
            columns.append((role, now.heatmap.shape, frame, answers))
        return card("explanation", photo=Frame(overlays.address(photo)), columns=columns)
