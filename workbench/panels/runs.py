"""The Runs tab."""

import ipywidgets as widgets

from workbench.distill import comparison
from workbench.distill.recipe import Recipe
from workbench.distill.run import Run
from workbench.errors import WorkbenchError
from workbench.figures.training import EPOCH_MEASURES, RUN_COLOURS
from workbench.panels.paging import Pager
from workbench.panels.panel import Panel
from workbench.panels.sweep_form import SweepForm
from workbench.panels.views import (
    Cards,
    Chart,
    Click,
    Text,
    controls,
    measure_menu,
    set_visible,
    stack,
)

PAGE = 10


class Runs(Panel):
    title = "Runs"
    guide = (
        "Every stored run on these images, the newest first, named by what sets its recipe apart. "
        "A gain is clear when its interval leaves out zero and every seed agrees. Click rows to "
        "compare their curves."
    )

    def show(self) -> None:
        self._stale.add("runs")  # another notebook may have added some
        super().show()

    def build(self) -> list[widgets.Widget]:
        self._groups: list[list[Run]] = []
        self._picked: list[str] | None = None
        """The first run of each row that was clicked; until then, the newest rows."""
        self.pager = Pager(self, PAGE)
        self.measure = self.local(measure_menu("Per epoch", EPOCH_MEASURES), "measure")
        self.part(self._read, "runs", "page")
        table = self.view(Cards(), "", self._table, "runs", "page", "picked", on_click=self._pick)
        curves = self.view(Chart(), "", self._curves, "runs", "page", "picked", "measure", "steps")
        self._recipe = Text("code")
        self.resume = self.button("Resume", self._resume)
        self.inspect = self.button(
            "Inspect its student", lambda: self.inspect_student(self._last(), self.study)
        )
        self.chosen = stack(
            Text("title", "The recipe of the row clicked last"),
            self._recipe,
            controls(
                self.button("Use it in Distil", self._use), self.inspect, self.resume, tight=True
            ),
            controls(self.measure),
            curves,
            kind="wb-section",
        )
        self.part(self._draw_chosen, "runs", "page", "picked")
        heading = controls(Text("title", "Results", "wb-grow"), self.pager.widget)
        return [SweepForm(self).widget, stack(heading, table, kind="wb-section"), self.chosen]

    def _read(self) -> None:
        groups = comparison.by_recipe(self.study.stored_runs()[::-1])
        self._groups = [groups[place] for place in self.pager.page(range(len(groups)))]

    def _runs(self) -> list[Run]:
        return [run for group in self._groups for run in group]

    def _marked(self) -> list[int]:
        rows = {run.path.name: row for row, group in enumerate(self._groups) for run in group}
        picked = list(dict.fromkeys(rows[name] for name in self._picked or () if name in rows))
        return picked or list(range(len(self._groups))[: len(RUN_COLOURS) // 2])[::-1]

    def _last(self) -> Run:
        return self._groups[self._marked()[-1]][0]

    def _table(self) -> object:
        return self.call(self.study.plot.compare, self._runs(), self._marked())

    def _curves(self) -> object:
        if not self._groups:
            return None
        return self.call(
            self.study.plot.compare_epochs, self._runs(), self._marked(), self.measure.value
        )

    def _draw_chosen(self) -> None:
        set_visible(self.chosen, bool(self._groups))
        if self._groups:
            run = self._last()
            self._recipe.show(repr(run.recipe))
            set_visible(self.resume, run.state not in ("running", "finished"))
            set_visible(self.inspect, run.has_results)

    def _pick(self, click: Click) -> None:
        picked, names = self._picked or [], [run.path.name for run in self._groups[click.data]]
        kept = [name for name in picked if name not in names]
        self._picked = (kept if kept != picked else [*picked, names[0]])[-len(RUN_COLOURS) :]
        self.refresh({"picked"})

    def _use(self) -> None:
        recipe = Recipe(**self._last().folder.record().recipe)
        if absent := [name for name in recipe.teachers if name not in self.study.teachers]:
            raise WorkbenchError(f"That run's teacher {absent[0]!r} is not in this study; add it.")
        self.shared.change(teacher=recipe.teachers[0])
        self.shared.revise(**dict(recipe))
        if self.open_tab:
            self.open_tab("Distil")

    def _resume(self) -> None:
        self.shared.follow(self.study.resume(self._last()), self.study)
