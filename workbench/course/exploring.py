"""Figures that follow a few controls."""

import inspect
import threading
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from workbench.errors import WorkbenchError
from workbench.figures.cards import Card
from workbench.panels.display import Displayable
from workbench.panels.feedback import Feedback
from workbench.panels.views import Cards, Chart, columns, controls, stack, styles


def explore(*plots: Callable[..., Any], **settings: Any) -> "Exploration":
    """Each of `plots` is drawn again whenever a control moves, given the settings that it names.

    A list makes a menu, and (lowest, highest, step, first value) a slider.
    """
    return Exploration(plots, settings)


class Exploration(Displayable):
    def __init__(self, plots: tuple[Callable[..., Any], ...], settings: dict[str, Any]) -> None:
        self._plots, self._settings, self._lock = plots, settings, threading.RLock()

    def assemble(self) -> widgets.Widget:
        self.controls = {name: _control(name, given) for name, given in self._settings.items()}
        for control in self.controls.values():
            control.observe(lambda _: self.fill(), "value")
        self.feedback, self.views = Feedback(), columns()
        body = stack(controls(*self.controls.values()), *self.feedback.widgets, self.views)
        return widgets.VBox([styles(), body], _dom_classes=["wb"])

    def fill(self) -> None:
        with self._lock:
            self.feedback.banner.show(self.feedback.attempt(self._draw))

    def _draw(self) -> None:
        values = {name: control.value for name, control in self.controls.items()}
        figures = [None] * len(self._plots)
        try:
            figures = [plot(**_wanted_by(plot, values)) for plot in self._plots]
            if not self.views.children:
                self.views.children = [
                    Cards("wb-unpinnable") if isinstance(one, Card) else Chart() for one in figures
                ]
        finally:
            for view, figure in zip(self.views.children, figures, strict=False):
                view.show(figure)  # after an error it goes blank, not stale

    def __repr__(self) -> str:
        return f"<Controls for {', '.join(self._settings)}; display them in JupyterLab>"


def _wanted_by(plot: Callable[..., Any], values: dict[str, Any]) -> dict[str, Any]:
    return {name: values[name] for name in inspect.signature(plot).parameters if name in values}


def _control(name: str, given: Any) -> widgets.ValueWidget:
    label = name.replace("_", " ").capitalize()
    if isinstance(given, list):
        return widgets.Dropdown(description=label, options=given)
    if not (isinstance(given, tuple) and len(given) == 4):
        raise WorkbenchError(f"Give {name}= a list of choices, or (lowest, highest, step, first).")
    slider = (
        widgets.IntSlider if all(isinstance(one, int) for one in given) else widgets.FloatSlider
    )
    low, high, step, first = given
    return slider(first, min=low, max=high, step=step, description=label)
