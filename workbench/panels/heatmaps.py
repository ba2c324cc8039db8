"""The Heatmaps tab."""

from collections.abc import Sequence

import ipywidgets as widgets

from workbench.figures.cards import Card
from workbench.panels.paging import Pager
from workbench.panels.panel import Panel
from workbench.panels.selections import missed_by_student, where
from workbench.panels.views import Cards, controls, offer

PAGE = 4
MISSED = "Teacher right, student wrong"
DISAGREEING = "Maps that disagree most"
AGREEING = "Maps that agree most"
BETTER = "Student right, teacher wrong"
SELECTED = "selected"


class Heatmaps(Panel):
    title = "Heatmaps"
    guide = (
        "Grad-CAM shows where each model finds evidence for one and the same class. Agreement is "
        "the rank correlation of two maps (1 is identical); the averages and the sorting use the "
        "true class at the default layers."
    )

    def build(self) -> list[widgets.Widget]:
        self.images = self.local(widgets.Dropdown(description="Show"), "images")
        targets = [
            ("the true class", "label"),
            ("the student's answer", "student"),
            ("the teacher's answer", "teacher"),
        ]
        targets += [(name, place) for place, name in enumerate(self.study.classes)]  # type: ignore[misc]
        self.target = self.local(
            widgets.Dropdown(description="Evidence for", options=targets), "maps"
        )
        self.opacity = self.local(
            widgets.FloatSlider(
                0.7, min=0, max=1, step=0.05, description="Opacity", readout_format=".0%"
            ),
            "maps",
        )
        self.teacher_layer, self.student_layer = (
            self.local(widgets.Dropdown(description=f"{role} layer"), "maps")
            for role in ("Teacher", "Student")
        )
        self.pager = Pager(self, PAGE)
        self.pager.widget.layout.margin = "0 0 0 auto"
        self.part(self._offer_layers)
        self.part(self._offer_images, "selection")
        return [
            self.view(Cards(), "", self.plot("heatmap_agreement")),
            controls(self.images, self.target, self.pager.widget),
            controls(self.teacher_layer, self.student_layer, self.opacity),
            self.view(
                Cards(),
                "",
                self._gallery,
                "images",
                "selection",
                "maps",
                "page",
                on_click=lambda click: self.shared.change(image=click.data),
            ),
        ]

    def _offer_layers(self) -> None:
        for menu, model in ((self.teacher_layer, self.teacher), (self.student_layer, "student")):
            default = self.study.evidence.layer(model, None).path
            grids = self.study.layers(model, "all").query("height * width > 1").index
            offer(
                menu, list(dict.fromkeys([default, *self.study.layers(model).index[::-1], *grids]))
            )

    def _offer_images(self) -> None:
        selection = self.shared.selection
        choices = [(title, title) for title in (DISAGREEING, MISSED, BETTER, AGREEING)]
        offer(
            self.images,
            choices + ([(f"Selected: {selection.title}", SELECTED)] if selection else []),
        )
        if selection:
            self.images.value = SELECTED

    def _rows(self) -> Sequence[int]:
        study, shown = self.study, self.images.value
        if shown == SELECTED and self.shared.selection:
            return self.shared.selection.rows
        if shown == MISSED:
            return missed_by_student(study, self.teacher).rows
        if shown == BETTER:
            return where(
                study,
                shown,
                study.evidence.correct("student") & ~study.evidence.correct(self.teacher),
            ).rows
        scores = self.call(study.heatmap_agreement, teacher=self.teacher)["spearman"]
        return scores.sort_values(ascending=shown == DISAGREEING, kind="stable").index.tolist()

    def _gallery(self) -> Card:
        page, target = self.pager.page(self._rows()), self.target.value
        if target in ("student", "teacher"):
            target = self.study.evidence.predicted(self.teacher if target == "teacher" else target)[
                page
            ]
        elif target == "label":
            target = None
        return self.call(
            self.study.plot.heatmaps,
            page,
            teacher=self.teacher,
            target=target,
            teacher_layer=self.teacher_layer.value,
            student_layer=self.student_layer.value,
            opacity=round(self.opacity.value, 2),
        )
