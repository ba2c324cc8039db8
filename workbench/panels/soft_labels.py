"""The Soft labels tab."""

import math
from typing import Any

import ipywidgets as widgets

from workbench.panels.paging import Strip
from workbench.panels.panel import Panel
from workbench.panels.selections import where
from workbench.panels.shared import Selection
from workbench.panels.views import Cards, Chart, Click, columns, controls


class SoftLabels(Panel):
    title = "Soft labels"
    guide = (
        "A higher temperature flattens the probabilities and reveals which wrong classes the "
        "teacher finds plausible; entropy measures how flat they are. The temperature set here "
        "is the one that the Distil tab trains with."
    )

    def build(self) -> list[widgets.Widget]:
        slider = self.temperature_slider()
        suggest = self.button(
            "", lambda: self._set_temperature(self._suggested()), _dom_classes=["wb-quiet"]
        )
        self.part(
            lambda: setattr(
                suggest, "description", f"Use the suggested T = {self._suggested():.1f}"
            )
        )
        photo = self.view(Cards(), "The chosen image", self._photo, "image")
        labels = self.view(
            Chart(),
            "Its soft labels",
            lambda: self._at_temperature(self.study.plot.soft_labels, self.shared.image),
            "temperature",
            "image",
        )
        photo.layout.flex = "0 0 160px"
        histograms = self.view(
            Chart(),
            "Entropy of every image",
            lambda: self._at_temperature(self.study.plot.entropy),
            "temperature",
            on_click=self._select_bin,
        )
        curve = self.view(
            Chart(),
            "Entropy against temperature",
            lambda: self._at_temperature(self.study.plot.entropy_curve),
            "temperature",
            on_click=lambda click: self._set_temperature(click.x),
        )
        self.strip = Strip(self, self._least_sure)
        return [
            controls(slider, suggest),
            columns(photo, labels),
            columns(histograms, curve),
            self.strip.widget,
        ]

    def _at_temperature(self, plot: Any, *arguments: int) -> Any:
        return self.call(
            plot, *arguments, temperature=self.shared.recipe.temperature, teacher=self.teacher
        )

    def _photo(self) -> object:
        return self.call(
            self.study.plot.images, [self.shared.image], models=[self.teacher, "student"]
        )

    def _suggested(self) -> float:
        return round(self.study.suggested_temperature(self.teacher), 1)

    def _set_temperature(self, temperature: float) -> None:
        self.shared.revise(temperature=temperature)

    def _least_sure(self) -> Selection:
        entropy = self.study.predictions(models=[self.teacher])["entropy"]
        return Selection(
            "The teacher's softest labels; click one to choose it",
            entropy.sort_values(ascending=False).index.tolist(),
        )

    def _select_bin(self, click: Click) -> None:
        role, low, high = click.data
        temperature, most = self.shared.recipe.temperature, math.log(len(self.study.classes))
        entropy = self.study.predictions(
            temperature, [self.teacher if role == "teacher" else role]
        )["entropy"].clip(lower=0)
        chosen = (entropy >= low) & ((entropy < high) | math.isclose(high, most))
        title = f"The {role}'s entropy is {low:.2f} to {high:.2f} nats at T = {temperature:g}"
        self.strip.select(where(self.study, title, chosen))
