"""The Layers tab."""

import ipywidgets as widgets

from workbench.distill.recipe import Hint
from workbench.figures.cards import card
from workbench.panels.paging import Strip
from workbench.panels.panel import Panel
from workbench.panels.selections import missed_by_student
from workbench.panels.views import Cards, Chart, Click, columns, stack


class Layers(Panel):
    title = "Layers"
    guide = (
        "CKA is near 1 where two layers tell images apart in the same way; the thumbnails show "
        "where each layer is active on the chosen image. Click a cell to add that pair as a hint. "
        "High CKA is not known to mark the best pair, so test your choice in the Distil tab."
    )

    def build(self) -> list[widgets.Widget]:
        matrix = self.view(Chart(), "", self._matrix, "image", "hints", on_click=self._add_hint)
        matrix.layout.flex = f"0 1 {max(520, 290 + 66 * len(self.study.layers('student')))}px"
        hints = self.view(
            Cards(),
            "Hints for the next run",
            lambda: card("hints", hints=self.shared.recipe.hints),
            "hints",
            on_click=self._remove_hint,
        )
        photo = self.view(
            Cards(),
            "The chosen image",
            lambda: self.call(
                self.study.plot.images, [self.shared.image], models=[self.teacher, "student"]
            ),
            "image",
        )
        beside = stack(hints, photo)
        beside.layout.flex = "1 1 160px"
        self.strip = Strip(
            self,
            lambda: self.shared.selection or missed_by_student(self.study, self.teacher),
            "selection",
        )
        return [columns(matrix, beside), self.strip.widget]

    def _matrix(self) -> object:
        hints = list(self.shared.recipe.hints)
        return self.call(
            self.study.plot.layer_similarity,
            teacher=self.teacher,
            image=self.shared.image,
            hints=hints,
        )

    def _add_hint(self, click: Click) -> None:
        theirs, ours = (
            self.study.layers(self.teacher).iloc[click.y],
            self.study.layers("student").iloc[click.x],
        )
        hints = self.shared.recipe.hints
        if not any(
            (hint.teacher_layer, hint.student_layer) == (theirs.name, ours.name) for hint in hints
        ):
            has_grids = min(theirs.height * theirs.width, ours.height * ours.width) > 1
            hint = Hint(
                teacher_layer=theirs.name,
                student_layer=ours.name,
                method="attention" if has_grids else "fitnet",
            )
            self.shared.revise(hints=[*hints, hint])

    def _remove_hint(self, click: Click) -> None:
        self.shared.revise(
            hints=[
                hint for place, hint in enumerate(self.shared.recipe.hints) if place != click.data
            ]
        )
