"""The Layers tab."""

from contextlib import suppress

import ipywidgets as widgets
import pandas as pd

from workbench.distill.hint_search import HintTrials, trial_recipes
from workbench.distill.recipe import Hint, Recipe
from workbench.errors import WorkbenchError
from workbench.figures.cards import card
from workbench.panels.paging import Strip
from workbench.panels.panel import Panel
from workbench.panels.selections import missed_by_student
from workbench.panels.sweep_status import SweepStatus
from workbench.panels.views import Cards, Chart, Click, columns, controls, stack

BEST = 3


class Layers(Panel):
    title = "Layers"
    guide = (
        "CKA is near 1 where two layers tell images apart in the same way; the thumbnails show "
        "where each layer is active on the chosen image. Click a cell to add that pair as a hint. "
        "Suggest favours deep pairs for a student that is far behind, and similar ones for a "
        "student near its teacher; only a trial tells for your models."
    )

    def build(self) -> list[widgets.Widget]:
        self.part(self._forget)
        ranking = ("ranking", "runs", "recipe")
        matrix = self.view(Chart(), "", self._matrix, "image", *ranking, on_click=self._add_hint)
        matrix.layout.flex = f"0 1 {max(520, 290 + 66 * len(self.study.layers('student')))}px"
        hints = self.view(
            Cards(),
            "Hints for the next run",
            lambda: card("hints", hints=self.shared.recipe.hints),
            "hints",
            on_click=lambda click: self.shared.remove_hint(click.data),
        )
        try_best = self.button(
            "Try the best", self._try_best, tooltip="Short runs, with and without each hint"
        )
        beside = stack(
            hints,
            controls(self.button("Suggest", self._suggest), try_best, tight=True),
            SweepStatus(self, lambda: self._trials, try_best).widget,
            self.view(Cards(), "", self._ranking, *ranking, on_click=self._use_ranked),
        )
        beside.layout.flex = "1 1 200px"
        pair = stack(
            self.view(Cards(), "The selected pair", self._pair_card, "image", "pair", "hints"),
            controls(
                self.button(
                    "Measure this hint's gradients", self._measure, _dom_classes=["wb-quiet"]
                )
            ),
            kind="wb-section",
        )
        self.strip = Strip(
            self,
            lambda: self.shared.selection or missed_by_student(self.study, self.teacher),
            "selection",
        )
        return [columns(matrix, beside), pair, self.strip.widget]

    def _forget(self) -> None:
        self._pair: tuple[str, str] | None = None
        self._measured: tuple[Hint, Recipe] | None = None
        self._is_suggesting = False

    @property
    def _trials(self) -> HintTrials | None:
        return self.shared.trials.get(self._models)

    @property
    def _models(self) -> tuple[str, str]:
        return self.shared.student, self.teacher

    def _current_trials(self) -> HintTrials | None:
        """Only while trying again would train the same runs."""
        with suppress(WorkbenchError):  # not every recipe can be tried
            if self._trials and self.shared.tried[self._models] == self._to_try():
                return self._trials
        return None

    def _to_try(self) -> list[Recipe]:
        return trial_recipes(self.shared.recipe, self._best())

    def _best(self) -> list[tuple[str, str]]:
        return self.shared.ranked_pairs(self.teacher)[:BEST]

    def _gains(self) -> pd.DataFrame | None:
        if trials := self._current_trials():
            self.note(f"gains = {trials.call}")
        return trials.gains if trials else None

    def _matrix(self) -> object:
        return self.call(
            self.study.plot.layer_similarity,
            teacher=self.teacher,
            image=self.shared.image,
            hints=list(self.shared.recipe.hints),
            numbered=BEST if self._is_suggesting or self._trials else None,
            gains=self._gains(),
            afresh=self.shared.recipe.afresh,
        )

    def _ranking(self) -> object:
        if not (self._is_suggesting or self._trials):
            return None
        return self.call(
            self.study.plot.hint_ranking,
            teacher=self.teacher,
            gains=self._gains(),
            afresh=self.shared.recipe.afresh,
        )

    def _selected(self) -> Hint:
        """The recipe's own hint between the selected layers, if it has one."""
        own = [hint for hint in self.shared.recipe.hints if hint.teacher is None]
        pairs = {(hint.teacher_layer, hint.student_layer): hint for hint in own}
        pair = self._pair or next(iter(pairs), None) or self._best()[0]
        return pairs.get(pair) or self.shared.hint_between(*pair)

    def _pair_card(self) -> object:
        hint = self._selected()
        recipe = self._measured[1] if self._measured and self._measured[0] == hint else None
        return self.call(
            self.study.plot.hint_pair,
            hint,
            image=self.shared.image,
            teacher=self.teacher,
            gradients=recipe,
        )

    def _measure(self) -> None:
        self._measured = (self._selected(), self.shared.recipe)
        self.refresh({"pair"})

    def _suggest(self) -> None:
        self._is_suggesting, self._pair = True, self._best()[0]
        self.refresh({"ranking", "pair"})

    def _try_best(self) -> None:
        if not (self._trials and self._trials.is_running):
            trials = self.study.start_hint_trials(self.shared.recipe, self._best())
            self.shared.trials[self._models] = trials
            self.shared.tried[self._models] = self._to_try()
            self.shared.watch(trials.runs)

    def _add_hint(self, click: Click) -> None:
        self._pair = (
            self.study.layers(self.teacher).index[click.y],
            self.study.layers("student").index[click.x],
        )
        hints, hint = self.shared.recipe.hints, self._selected()
        self.refresh({"pair"})
        if hint not in hints:
            self.shared.revise(hints=[*hints, hint])

    def _use_ranked(self, click: Click) -> None:
        """In place of the others, since one or two hints do better than many; as it was tried."""
        self._pair = self._best()[click.data]
        trials = self._current_trials()
        tried = trials.groups[1 + click.data][0].recipe.hints if trials else None
        self.shared.revise(hints=tried or [self._selected()])
