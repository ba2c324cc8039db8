"""Panels in tabs, under a header that says what is studied and chooses teacher and student."""

from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets

from workbench.distill import custom
from workbench.distill.recipe import Recipe
from workbench.errors import unknown
from workbench.panels.deploy import Deploy
from workbench.panels.display import Displayable
from workbench.panels.distil import Distil
from workbench.panels.gradients import Gradients
from workbench.panels.heatmaps import Heatmaps
from workbench.panels.layers import Layers
from workbench.panels.overview import Overview
from workbench.panels.panel import Panel
from workbench.panels.report import Report
from workbench.panels.runs import Runs
from workbench.panels.shared import Shared
from workbench.panels.soft_labels import SoftLabels
from workbench.panels.teachers import Teachers
from workbench.panels.views import Cards, offer, set_visible, styles

PANELS: tuple[type[Panel], ...] = (
    Overview,
    Heatmaps,
    SoftLabels,
    Teachers,
    Layers,
    Gradients,
    Distil,
    Runs,
    Deploy,
    Report,
)


def _panel_called(title: str) -> type[Panel]:
    for panel in PANELS:
        if title.lower().replace("_", " ").replace("distill", "distil") == panel.title.lower():
            return panel
    raise unknown("panel", title, [panel.title for panel in PANELS])


class Dashboard(Displayable):
    def __init__(self, shared: Shared, titles: Sequence[str]) -> None:
        self.shared = shared
        self._kinds = list(dict.fromkeys(map(_panel_called, titles))) or list(PANELS)
        self.panels: dict[str, Panel] = {}

    @property
    def recipe(self) -> Recipe:
        """As it was last edited, in any panel of the study."""
        return self.shared.recipe

    def __repr__(self) -> str:
        return repr(self.shared.study)

    def assemble(self) -> widgets.Widget:
        is_whole = {Overview, Heatmaps, Distil} <= set(self._kinds)
        self.panels = {
            kind.title: kind(self.shared, self.open if is_whole else None) for kind in self._kinds
        }
        self._context = Cards("wb-grow")
        self._menus = {
            role: widgets.Dropdown(description=role.title()) for role in ("teacher", "student")
        }
        self._draw_header()
        for role, menu in self._menus.items():
            menu.observe(lambda change, role=role: self._choose(role, change.new), "value")
        header = widgets.HBox([self._context, *self._menus.values()], _dom_classes=["wb-header"])
        bodies = [panel.widget for panel in self.panels.values()]
        self._tabs = widgets.Tab(bodies)
        for place, title in enumerate(self.panels):
            self._tabs.set_title(place, title)
        self._tabs.observe(lambda _: self.fill(), "selected_index")
        self.shared.listeners.append(self._changed)
        custom.listeners.append(self._offer_methods)
        return widgets.VBox([styles(), header, self._tabs], _dom_classes=["wb"])

    def fill(self) -> None:
        """Only the open tab is built and drawn."""
        with self.shared.lock:
            panels = list(self.panels.values())
            for panel in panels:
                panel.is_shown = False
            panels[self._tabs.selected_index or 0].show()

    def open(self, title: str) -> None:
        self._tabs.selected_index = list(self.panels).index(_panel_called(title).title)

    def close(self) -> None:
        with self.shared.lock:
            if self._changed in self.shared.listeners:
                self.shared.listeners.remove(self._changed)
                custom.listeners.remove(self._offer_methods)
            super().close()

    def _choose(self, role: str, name: Any) -> None:
        with self.shared.lock:
            if not self._is_drawing_header and name != getattr(self.shared, role):
                self.shared.change(**{role: name})

    def _offer_methods(self) -> None:
        self._changed({"methods"})

    def _changed(self, changed: set[str]) -> None:
        if changed & self._menus.keys():
            self._draw_header()
        for panel in self.panels.values():
            panel.refresh(changed)

    def _draw_header(self) -> None:
        shared = self.shared
        self._is_drawing_header = True
        self._context.show(shared.study.plot.context())
        for role, options in (
            ("teacher", shared.study.teachers),
            ("student", list(shared.studies)),
        ):
            offer(self._menus[role], options)
            self._menus[role].value = getattr(shared, role)
            set_visible(self._menus[role], len(options) > 1)
        self._is_drawing_header = False
