"""Controls for the settings of the shared recipe."""

from functools import partial
from typing import get_args

import ipywidgets as widgets

from workbench.distill.losses import SOFT_LOSSES
from workbench.distill.presets import PRESETS
from workbench.distill.recipe import Recipe
from workbench.panels.hint_editor import HintEditor
from workbench.panels.panel import Panel
from workbench.panels.views import Text, checkbox, controls, offer, set_visible, stack, toggle

OWN = "your own"
WEIGHTS = {"soft_weight": "soft labels α", "hint_weight": "hints β", "task_weight": "true labels γ"}
LEFT_ALONE = (
    "teachers", "mixing", "specialty", "soft_classes", "epochs", "seed", "afresh", "frozen_norms",
    "attack",
)  # fmt: skip
"""Settings that choosing a preset keeps."""


class RecipeEditor:
    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._preset = panel.on_change(widgets.Dropdown(description="Preset"), self._use_preset)
        self._summary = Text("muted", "", "wb-grow")
        self._loss = widgets.Dropdown(description="Soft-label loss", options=list(SOFT_LOSSES))
        panel.part(lambda: offer(self._loss, list(SOFT_LOSSES)), "methods")
        self._temperature = panel.temperature_slider()
        self._weights = [self._number(name, label, 0, 100, 0.1) for name, label in WEIGHTS.items()]
        start = widgets.Dropdown(
            description="Start from", options=[("its weights", False), ("random weights", True)]
        )
        rest = self._rest()
        more = toggle("More settings", rest, _dom_classes=["wb-quiet"])
        self.widget = stack(
            controls(self._preset, self._summary),
            HintEditor(panel).widget,
            controls(
                panel.setting(self._loss, "soft_loss"),
                self._menu("temperature_schedule", "T is"),
                self._temperature,
            ),
            controls(self._menu("weight_schedule", "Weights are"), *self._weights),
            controls(
                self._number("epochs", "Epochs", 1, 1000), panel.setting(start, "afresh"), more
            ),
            rest,
        )
        panel.part(self._draw, "recipe")

    def _rest(self) -> widgets.Widget:
        rows = [
            controls(
                self._number("batch_size", "Batch", 2, 4096),
                self._number(
                    "learning_rate", "Learning rate (0 chooses one)", 0, 1, 0.0001
                ).add_class("wb-wide"),
                self._number("clip_norm", "Clip gradients at (0 is off)", 0, 1000, 0.5),
                self._number("seed", "Seed", 0, 2**31 - 1),
            ),
            controls(
                self._number("smallest_crop", "Smallest crop", 0.05, 1, 0.1),
                self._switch("flip", "flip"),
                self._number("mixup", "MixUp α", 0, 10, 0.1),
                self._number("teacher_views", "Teacher's views", 1, 20),
                self._number("weight_decay", "Weight decay", 0, 10, 0.01),
            ),
            controls(
                self._switch("standardise", "standardise logits"),
                self._switch("frozen_norms", "freeze batch norm"),
                self._switch("diverse_batches", "diverse batches"),
                self._switch("kl_early_stop", "stop when KL stalls"),
                self._switch("plateau_rule", "plateau rule"),
                self._number("attack", "FGSM attack", 0, 0.25, 0.004),
            ),
        ]
        names = self._panel.study.teachers if len(self._panel.study.teachers) > 1 else []
        self._teachers = {
            name: self._panel.on_change(checkbox(name), partial(self._include, name))
            for name in names
        }
        if names:
            rows.append(
                controls(
                    Text("guide", "Soft labels from"),
                    *self._teachers.values(),
                    self._menu("mixing", "mixed by"),
                    self._number("consensus_strength", "Consensus strength", 0, 1000),
                )
            )
        return stack(*rows, kind="wb-group")

    def _number(
        self, name: str, label: str, low: float, high: float, step: float = 1
    ) -> widgets.Widget:
        is_whole = Recipe.model_fields[name].annotation is int
        kind = widgets.BoundedIntText if is_whole else widgets.BoundedFloatText
        return self._panel.setting(kind(description=label, min=low, max=high, step=step), name)

    def _switch(self, name: str, label: str) -> widgets.Widget:
        return self._panel.setting(checkbox(label), name)

    def _menu(self, name: str, label: str) -> widgets.Widget:
        options = get_args(Recipe.model_fields[name].annotation)
        return self._panel.setting(widgets.Dropdown(description=label, options=options), name)

    def _from_preset(self, name: str) -> Recipe:
        panel = self._panel
        kept = {setting: getattr(panel.shared.recipe, setting) for setting in LEFT_ALONE}
        return panel.study.suggested_recipe(panel.teacher, name).but(**kept)

    def _use_preset(self, name: str) -> None:
        if name != OWN:
            self._panel.shared.revise(**dict(self._from_preset(name)))

    def _include(self, teacher: str, is_included: bool) -> None:
        recipe = self._panel.shared.recipe
        names = [name for name in recipe.teachers if name != teacher] + [teacher] * is_included
        hints = [hint for hint in recipe.hints if is_included or hint.teacher != teacher]
        self._panel.shared.revise(teachers=names, hints=hints)

    def _draw(self) -> None:
        recipe = self._panel.shared.recipe
        preset = next((name for name in PRESETS if self._from_preset(name) == recipe), OWN)
        offer(self._preset, [*PRESETS, *[OWN] * (preset == OWN)])
        self._preset.value = preset
        self._summary.show(PRESETS[preset].summary if preset in PRESETS else None)
        set_visible(self._temperature, recipe.temperature_schedule == "constant")
        for name, control in zip(WEIGHTS, self._weights, strict=True):
            is_read = recipe.weight_schedule == "feedback" and name == "hint_weight"
            set_visible(control, is_read or recipe.weight_schedule == "constant")
        for name, box in self._teachers.items():
            box.value, box.disabled = name in recipe.teachers, name == self._panel.teacher
