"""A row of menus for each hint of the shared recipe."""

from functools import partial
from typing import Any

import ipywidgets as widgets

from workbench.distill.hints import HINT_METHODS
from workbench.distill.recipe import Hint
from workbench.errors import WorkbenchError
from workbench.panels.panel import Panel
from workbench.panels.views import close_all, controls, stack


class HintEditor:
    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._rows = stack(kind="wb-section")
        add = panel.button("+ Add a hint", self._add, _dom_classes=["wb-quiet"])
        self.widget = stack(self._rows, controls(add), kind="wb-section")
        panel.part(self._draw, "hints")

    def _paths(self, model: str) -> list[str]:
        study = self._panel.study
        return list(
            dict.fromkeys([*study.layers(model).index, *study.layers(model, "blocks").index])
        )

    def _draw(self) -> None:
        old = self._rows.children
        self._rows.children = [
            self._row(place, hint) for place, hint in enumerate(self._panel.shared.recipe.hints)
        ]
        for row in old:
            close_all(row)

    def _row(self, place: int, hint: Hint) -> widgets.Widget:
        def menu(setting: str, label: str, options: list[str]) -> widgets.Widget:
            value = getattr(hint, setting)
            control = widgets.Dropdown(
                description=label, options=list(dict.fromkeys([*options, value])), value=value
            )
            return self._panel.on_change(control, partial(self._edit, place, setting))

        return controls(
            menu("teacher_layer", "Hint from teacher's", self._paths(self._panel.teacher)),
            menu("student_layer", "to student's", self._paths("student")),
            menu("method", "by", list(HINT_METHODS)),
            self._panel.button("Remove", partial(self._remove, place), _dom_classes=["wb-quiet"]),
        )

    def _edit(self, place: int, setting: str, value: Any) -> None:
        hints = list(self._panel.shared.recipe.hints)
        hints[place] = hints[place].but(**{setting: value})
        try:
            self._panel.shared.revise(hints=hints)
        except WorkbenchError:
            self._panel.refresh({"hints"})  # the menus go back to what would be trained
            raise

    def _remove(self, place: int) -> None:
        hints = self._panel.shared.recipe.hints
        self._panel.shared.revise(hints=hints[:place] + hints[place + 1 :])

    def _add(self) -> None:
        """The deepest pair of stages that has no hint yet."""
        study, hints = self._panel.study, self._panel.shared.recipe.hints
        taken = {(hint.teacher_layer, hint.student_layer) for hint in hints}
        pairs = zip(
            study.layers(self._panel.teacher).index[::-1],
            study.layers("student").index[::-1],
            strict=False,
        )
        free = next((pair for pair in pairs if pair not in taken), None)
        if free is None:
            raise WorkbenchError(
                "Every stage already has a hint; edit one, or click a cell in the Layers tab."
            )
        self._panel.shared.revise(
            hints=[*hints, Hint(teacher_layer=free[0], student_layer=free[1])]
        )
