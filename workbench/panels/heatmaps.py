"""The Heatmaps tab."""

from collections.abc import Callable, Sequence

import ipywidgets as widgets

from workbench.figures.cards import Card
from workbench.measure.attribution import METHODS, SLOW_METHODS
from workbench.measure.heatmaps import Target
from workbench.panels.paging import Pager
from workbench.panels.panel import Panel
from workbench.panels.probe import Probe
from workbench.panels.selections import missed_by_student, where
from workbench.panels.views import (
    UNSET,
    Cards,
    Chart,
    Click,
    columns,
    controls,
    offer,
    set_visible,
    stack,
)

PAGE = 4
MISSED = "Teacher right, student wrong"
DISAGREEING = "Maps that disagree most"
AGREEING = "Maps that agree most"
BETTER = "Student right, teacher wrong"
SELECTED = "selected"


class Heatmaps(Panel):
    title = "Heatmaps"
    guide = (
        "Where each model finds evidence for one and the same class. Agreement is the rank "
        "correlation of two maps (1 is identical); the averages and the sorting use Grad-CAM for "
        "the true class. A slow method explains only the picture that you last clicked."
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
        rivals = [("nothing", UNSET), *targets]
        self.versus = self.local(
            widgets.Dropdown(description="and against", options=rivals), "maps"
        )
        methods = [(f"{name} (slow)" if name in SLOW_METHODS else name, name) for name in METHODS]
        self.method = self.local(widgets.Dropdown(description="Method", options=methods), "method")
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
            controls(self.images, self.target, self.versus),
            controls(self.method, self.teacher_layer, self.student_layer),
            controls(self.opacity, self.pager.widget),
            self.view(
                Cards(),
                "",
                self._gallery,
                "images",
                "selection",
                "maps",
                "method",
                "page",
                "image",
                "pins",
                on_click=self._click,
            ),
            self._checks(),
            Probe(self, self._quick_method).widget,
        ]

    def _click(self, click: Click) -> None:
        if click.action:
            self.edit_pin(click)
        else:
            self.shared.change(image=click.data)

    def _quick_method(self) -> str:
        return "gradcam" if self.method.value in SLOW_METHODS else self.method.value

    def _checks(self) -> widgets.Widget:
        """They take hundreds of passes, so each model and method waits to be asked for."""
        asked: set[tuple[str, str, str]] = set()

        def current() -> tuple[str, str, str]:
            return self.shared.student, self.teacher, self.method.value

        def ask() -> None:
            asked.add(current())
            self.refresh({"checks"})

        def view(
            kind: Cards | Chart, title: str, plot: str, model: Callable[[], str]
        ) -> widgets.Widget:
            def make() -> object:
                if current() not in asked:
                    return None
                return self.call(getattr(self.study.plot, plot), model(), method=self.method.value)

            return self.view(kind, title, make, "checks", "method")

        def arrange() -> None:
            set_visible(button, current() not in asked)
            set_visible(curves, current() in asked)

        button = self.button("Check whether these maps can be trusted", ask)
        verdicts = view(Cards(), "", "heatmap_checks", lambda: self.teacher)
        curves = columns(
            view(Chart(), "Teacher", "heatmap_curves", lambda: self.teacher),
            view(Chart(), "Student", "heatmap_curves", lambda: "student"),
        )
        self.part(arrange, "checks", "method")
        return stack(controls(button), verdicts, curves, kind="wb-section")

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

    def _classes(self, choice: str | int, page: list[int]) -> Target:
        evidence = self.study.evidence
        if choice == UNSET:
            return None
        if choice in ("student", "teacher"):
            return evidence.predicted(self.teacher if choice == "teacher" else "student")[page]
        return evidence.labels[page] if choice == "label" else choice

    def _gallery(self) -> Card:
        is_slow = self.method.value in SLOW_METHODS
        page = self.pager.page([self.shared.image] if is_slow else self._rows())
        return self.call(
            self.study.plot.heatmaps,
            page,
            teacher=self.teacher,
            target=None if self.target.value == "label" else self._classes(self.target.value, page),
            versus=self._classes(self.versus.value, page),
            method=self.method.value,
            teacher_layer=self.teacher_layer.value,
            student_layer=self.student_layer.value,
            opacity=round(self.opacity.value, 2),
        )
