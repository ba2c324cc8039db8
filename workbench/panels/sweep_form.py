"""A sweep around the shared recipe."""

import re

import ipywidgets as widgets

from workbench.distill.estimate import spoken
from workbench.distill.recipe import Hint, Recipe
from workbench.errors import WorkbenchError
from workbench.names import STUDENT
from workbench.panels.panel import Panel
from workbench.panels.sweep_status import SweepStatus
from workbench.panels.views import Text, checkbox, controls, set_visible, stack

AS_SET, WITH_AND_WITHOUT, EACH_ALONE = (
    "as in the recipe",
    "with and without",
    "none, and each alone",
)


class SweepForm:
    def __init__(self, panel: Panel) -> None:
        self._panel, teachers = panel, panel.study.teachers
        self._temperatures = panel.local(
            widgets.Text(
                description="Temperatures",
                placeholder="1 2 4",
                continuous_update=False,
                _dom_classes=["wb-wide"],
            ),
            "sweep",
        )
        self._hints = panel.local(
            widgets.Dropdown(description="Hints", options=(WITH_AND_WITHOUT, EACH_ALONE, AS_SET)),
            "sweep",
        )
        self._seeds = panel.local(
            widgets.BoundedIntText(1, description="Seeds", min=1, max=20), "sweep"
        )
        self._others = {
            name: panel.local(checkbox(name), "sweep") for name in teachers if len(teachers) > 1
        }
        self._estimate = Text("muted", "", "wb-grow")
        start = panel.button("Start the sweep", self._start, button_style="primary")
        rows = [controls(self._temperatures, self._hints, self._seeds)]
        if self._others:
            rows.append(controls(Text("guide", "Also try the teachers"), *self._others.values()))
        self.widget = stack(
            Text("title", "Sweep around the Distil tab's recipe"),
            *rows,
            controls(start, self._estimate, tight=True),
            SweepStatus(panel, lambda: panel.shared.sweep, start).widget,
            kind="wb-group",
        )
        panel.part(self._draw, "sweep", "recipe", "runs")

    def _draw(self) -> None:
        panel = self._panel
        for name, box in self._others.items():
            set_visible(box, name != panel.teacher)
        self._estimate.show(None)
        if panel.study.data.train and not (panel.shared.sweep and panel.shared.sweep.is_running):
            recipes, seeds = self._recipes(), self._chosen_seeds()
            panel.note(f"study.sweep({recipes!r}, seeds={seeds})")
            count = len(recipes) * len(seeds)
            seconds = spoken(panel.study.estimate(recipes, seeds))
            self._estimate.show(f"{count} run{'s' * (count > 1)}, about {seconds}.")

    def _start(self) -> None:
        shared = self._panel.shared
        if not (shared.sweep and shared.sweep.is_running):
            shared.sweep = shared.study.start_sweep(self._recipes(), self._chosen_seeds())
            shared.watch(shared.sweep.runs)

    def _chosen_seeds(self) -> list[int]:
        return [self._panel.shared.recipe.seed + offset for offset in range(self._seeds.value)]

    def _recipes(self) -> list[Recipe]:
        base = self._panel.shared.recipe
        others = [
            name for name, box in self._others.items() if box.value and name != self._panel.teacher
        ]
        recipes = [
            varied
            for taught in (base, *map(self._taught_by, others))
            for hinted in self._with_hints(taught)
            for varied in hinted.varied(temperature=self._typed_temperatures())
        ]
        return list({repr(recipe): recipe for recipe in recipes}.values())

    def _taught_by(self, teacher: str) -> Recipe:
        """Hints name one teacher's layers, so each moves to the same depth in the other."""
        study, base = self._panel.study, self._panel.shared.recipe
        depths = study.rank_hints(teacher)["teacher_depth"].groupby("teacher_layer").first()

        def moved(hint: Hint) -> Hint:
            if hint.teacher == STUDENT:
                return hint
            pair = study.rank_hints(
                hint.teacher or base.teachers[0], hint.teacher_layer, hint.student_layer
            )
            nearest = (depths - pair["teacher_depth"].fillna(1).iloc[0]).abs().idxmin()
            return hint.but(teacher=None, teacher_layer=nearest)

        hints = {hint.title: hint for hint in map(moved, base.hints)}
        return base.but(teachers=teacher, hints=list(hints.values()))

    def _with_hints(self, recipe: Recipe) -> list[Recipe]:
        if self._hints.value == AS_SET or not recipe.hints:
            return [recipe]
        # Four stages, and the plateau rule, need a hint.
        schedule = recipe.weight_schedule.replace("four-stage", "constant")
        without = recipe.but(hints=(), plateau_rule=False, weight_schedule=schedule)
        each = recipe.varied(hints=recipe.hints) if self._hints.value == EACH_ALONE else [recipe]
        return [without, *each]

    def _typed_temperatures(self) -> list[float]:
        recipe, typed = self._panel.shared.recipe, self._temperatures.value
        if typed.strip() and recipe.temperature_schedule != "constant":
            raise WorkbenchError(
                "The recipe's T is on a schedule; make it constant, or leave Temperatures empty."
            )
        # "2,5" is one number to some users and two to others.
        parts = [part for part in re.split(r"[\s;]+|,(?!\d)", typed) if part]
        try:
            return [float(part) for part in parts] or [recipe.temperature]
        except ValueError:
            raise WorkbenchError(
                f"The temperatures {typed!r} can't be read; write them like 1 2.5 4."
            ) from None
