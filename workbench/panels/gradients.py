"""The Gradients tab."""

import ipywidgets as widgets

from workbench.distill.probing import LOSS_SETTINGS
from workbench.panels.paging import Strip
from workbench.panels.panel import Panel
from workbench.panels.shared import Selection
from workbench.panels.views import Chart, Click, columns, controls


class Gradients(Panel):
    title = "Gradients"
    guide = (
        "High variance means that images pull a layer's weights in different directions; only "
        "noise-to-signal compares fairly across layers and models. A cosine below 0 means that a "
        "loss works against the labels. Click a point to see the images that pull hardest."
    )

    def build(self) -> list[widgets.Widget]:
        measures = {
            "variance": "variance",
            "variance per parameter": "per_parameter",
            "noise-to-signal": "noise_to_signal",
        }
        self.measure = self.local(
            widgets.Dropdown(description="Measure", options=measures), "measure"
        )

        def per_loss(title: str, measure: str | None, *needs: str) -> widgets.Widget:
            def make() -> object:
                return self.call(
                    self.study.plot.loss_gradients,
                    self.shared.recipe,
                    measure=measure or self.measure.value,
                )

            return self.view(
                Chart(), title, make, *LOSS_SETTINGS, *needs, on_click=self._select_of_loss
            )

        def pair() -> object:
            return self.call(
                self.study.plot.gradient_variance, teacher=self.teacher, measure=self.measure.value
            )

        variances = columns(
            self.view(
                Chart(),
                "Teacher beside student, on the task loss",
                pair,
                "measure",
                on_click=self._select_of_model,
            ),
            per_loss("The student, by loss term", None, "measure"),
        )
        conflicts = columns(
            per_loss("Does a term pull with the labels?", "cosine_with_task"),
            per_loss("How hard does it pull?", "norm_ratio"),
        )
        self.strip = Strip(self, lambda: self._pulling("student", "task", None))
        return [controls(self.measure), variances, conflicts, self.strip.widget]

    def _pulling(self, model: str, loss: str, layer: str | None) -> Selection:
        norms = self.study.gradient_norms(model, loss, self.shared.recipe)
        pull = norms.pow(2).sum(axis=1) if layer is None else norms[layer]
        place = "" if layer is None else f" at {layer or 'the top level'}"
        owner = "the student" if model == "student" else model
        title = f"The largest {loss} gradients of {owner}{place}"
        return Selection(title, pull.sort_values(ascending=False).index.tolist())

    def _select_of_model(self, click: Click) -> None:
        self.strip.select(self._pulling(click.data[0], "task", click.data[1]))

    def _select_of_loss(self, click: Click) -> None:
        self.strip.select(self._pulling("student", *click.data))
