"""The Overview tab."""

import ipywidgets as widgets

from workbench.figures.overview import MOST_CLASSES
from workbench.panels.findings import Findings
from workbench.panels.paging import Strip
from workbench.panels.panel import Panel
from workbench.panels.selections import missed_by_student, where
from workbench.panels.shared import Selection
from workbench.panels.views import Cards, Chart, Click, columns, controls, stack


class Overview(Panel):
    title = "Overview"
    guide = (
        "How far the student trails, why, and on which classes. Click a finding for its evidence, "
        "and a class or a cell for its images. Orange cells are mistakes that the student makes "
        "more often than the teacher."
    )

    def build(self) -> list[widgets.Widget]:
        parts = [
            self.view(Cards(), "", self.plot("headline")),
            Findings(self).widget,
            self.view(Cards(), "The models", self.plot("overview")),
            columns(
                self.view(
                    Chart(),
                    "Accuracy by class",
                    self.plot("class_gap"),
                    on_click=self._select_class,
                ),
                self.view(
                    Chart(),
                    "Confusion difference",
                    self.plot("confusion_difference"),
                    on_click=self._select_confusion,
                ),
            ),
        ]
        self.strip = Strip(self, lambda: missed_by_student(self.study, self.teacher))
        parts.append(self.strip.widget)
        if len(self.study.classes) == 2:
            parts.append(self._threshold())
        parts.append(self.view(Cards(), "On each set of images", self.plot("by_set")))
        return parts

    def drawn(self) -> None:
        self.shared.consultation.begin()

    def _threshold(self) -> widgets.Widget:
        classes = self.study.classes
        positive = self.local(
            widgets.Dropdown(description="Flag", options=classes, value=classes[1]), "threshold"
        )
        threshold = self.local(
            widgets.FloatSlider(0.5, min=0, max=1, step=0.01, description="from probability"),
            "threshold",
        )
        threshold.layout.width = "340px"
        table = self.view(
            Cards(),
            "Recall and precision",
            lambda: self.call(
                self.study.plot.at_threshold, threshold.value, positive=positive.value
            ),
            "threshold",
        )
        return stack(table, controls(positive, threshold), kind="wb-section")

    def _select_class(self, click: Click) -> None:
        answers = self.study.predictions(models=["student"])
        of_class = where(self.study, "", answers["label"] == click.data).rows
        wrong_first = sorted(
            of_class, key=(answers["predicted"] == click.data).to_numpy().__getitem__
        )
        self.strip.select(
            Selection(f"Class {click.data}, the student's mistakes first", wrong_first)
        )

    def _select_confusion(self, click: Click) -> None:
        table = self.study.confusion_difference(self.teacher, MOST_CLASSES)
        label, answer = table.index[click.y], table.columns[click.x]
        role, model = (
            ("teacher", self.teacher)
            if table.iloc[click.y, click.x] < 0
            else ("student", "student")
        )
        answers = self.study.predictions(models=[model])
        chosen = (answers["label"] == label) & (answers["predicted"] == answer)
        self.strip.select(
            where(self.study, f"Class {label}, which the {role} calls {answer}", chosen)
        )
