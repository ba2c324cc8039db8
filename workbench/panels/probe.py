"""One picture under the Heatmaps tab's gallery: upload it, or blank a part of it."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from workbench.panels.panel import Panel
from workbench.panels.views import Cards, Text, checkbox, controls, set_visible, stack


class Probe:
    def __init__(self, panel: Panel, method: Callable[[], str]) -> None:
        self._panel, self._method = panel, method
        self._uploaded: bytes | None = None
        self._title = Text("title", "", "wb-grow")
        upload = widgets.FileUpload(accept="image/*", description="Upload a picture")
        panel.on_change(upload, self._take)
        self._is_blanked = panel.local(checkbox("Blank a region"), "probe")
        self._across, self._down = (
            panel.local(
                widgets.IntRangeSlider(
                    value=(0, 30), step=5, description=label, readout=False, continuous_update=False
                ),
                "probe",
            )
            for label in ("across", "down")
        )
        panel.part(self._forget, "image")
        shown = panel.view(Cards(), "", self._draw, "probe", "image", "method")
        region = controls(self._is_blanked, self._across, self._down)
        self.widget = stack(controls(self._title, upload), shown, region, kind="wb-group")

    def _take(self, files: Any) -> None:
        if files:
            *_, newest = files.values() if isinstance(files, dict) else files  # ipywidgets 7, 8
            self._uploaded = bytes(newest["content"])
            self._panel.refresh({"probe"})

    def _forget(self) -> None:
        self._uploaded = None

    def _draw(self) -> object:
        panel, is_blanked = self._panel, self._is_blanked.value
        (left, right), (top, bottom) = self._across.value, self._down.value
        for slider in (self._across, self._down):
            set_visible(slider, is_blanked)
        has_region = is_blanked and left < right and top < bottom
        blank = tuple(side / 100 for side in (left, top, right, bottom)) if has_region else None
        row = panel.shared.image
        subject = f"Image {row} (click another above)" if self._uploaded is None else "Your picture"
        self._title.show(f"{subject}, with each model's own answer")
        image = row if self._uploaded is None else self._uploaded
        return panel.call(
            panel.study.plot.explanation,
            image,
            blank=blank,
            teacher=panel.teacher,
            method=self._method(),
        )
