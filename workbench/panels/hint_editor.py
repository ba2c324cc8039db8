"""A row of controls for each hint of the shared recipe."""

from functools import partial
from typing import Any

import ipywidgets as widgets

from workbench.distill.hints import HINT_METHODS
from workbench.distill.recipe import Hint
from workbench.errors import WorkbenchError
from workbench.names import STUDENT
from workbench.panels.panel import Panel
from workbench.panels.views import close_all, controls, stack


class HintEditor:
    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._rows = stack(kind="wb-section")
        add = panel.button("+ Add a hint", self._add, _dom_classes=["wb-quiet"])
        self.widget = stack(self._rows, controls(add), kind="wb-section")
        panel.part(self._draw, "hints", "teachers", "methods")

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
        def wired(setting: str, control: widgets.ValueWidget) -> widgets.Widget:
            return self._panel.on_change(control, partial(self._edit, place, setting))

        def menu(setting: str, label: str, options: list[str], value: str) -> widgets.Widget:
            return wired(
                setting,
                widgets.Dropdown(
                    description=label, options=list(dict.fromkeys([*options, value])), value=value
                ),
            )

        teachers = self._panel.shared.recipe.teachers
        source = hint.teacher or teachers[0]
        weight = widgets.BoundedFloatText(
            hint.weight, description="weight", min=0.01, max=max(1000, hint.weight), step=0.5
        )
        row = controls(
            menu("teacher", "Hint from", [*teachers, STUDENT], source),
            menu("teacher_layer", "at", self._paths(source), hint.teacher_layer),
            menu("student_layer", "to student's", self._paths(STUDENT), hint.student_layer),
            menu("method", "by", list(HINT_METHODS), hint.method),
            wired("weight", weight),
            wired("pooled", widgets.Checkbox(hint.pooled, description="pooled", indent=False)),
            self._panel.button(
                "✕",
                partial(self._panel.shared.remove_hint, place),
                tooltip="Remove this hint",
                _dom_classes=["wb-quiet"],
            ),
        )
        return row.add_class("wb-hint")

    def _edit(self, place: int, setting: str, value: Any) -> None:
        shared = self._panel.shared
        hints, changes = list(shared.recipe.hints), {setting: value}
        if setting == "teacher":  # another model has other layers
            stages = self._panel.study.layers(value).index
            changes["teacher_layer"] = (
                stages[0] if value == STUDENT else shared.ranked_pairs(value)[0][0]
            )
            changes["teacher"] = None if value == shared.teacher else value
        elif setting == "method":
            changes |= {
                "options": {},
                "pooled": hints[place].pooled and not HINT_METHODS[value].compares_positions,
            }
        try:
            hints[place] = hints[place].but(**changes)
            shared.revise(hints=hints)
        except WorkbenchError:
            self._panel.refresh({"hints"})  # the controls go back to what would be trained
            raise

    def _add(self) -> None:
        """The best-ranked pair of stages that have no hint yet."""
        hints = self._panel.shared.recipe.hints
        theirs, ours = (
            {hint.teacher_layer for hint in hints},
            {hint.student_layer for hint in hints},
        )
        free = [
            (a, b)
            for a, b in self._panel.shared.ranked_pairs(self._panel.teacher)
            if a not in theirs and b not in ours
        ]
        if not free:
            raise WorkbenchError(
                "Every stage already has a hint; edit one, or click a cell in the Layers tab."
            )
        self._panel.shared.revise(hints=[*hints, self._panel.shared.hint_between(*free[0])])
