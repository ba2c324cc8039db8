"""The Teachers tab."""

import ipywidgets as widgets

from workbench.panels.paging import Strip
from workbench.panels.panel import Panel
from workbench.panels.shared import Selection
from workbench.panels.views import Chart, Click, Text, columns


class Teachers(Panel):
    title = "Teachers"
    guide = (
        "Knowledge purity is a model's mean confidence (a rule of thumb wants a teacher above "
        "80%), but confidence is not correctness: read it beside accuracy. Divergence is 0 for "
        "teachers that give the same probabilities. Click a bar, point or cell to see its images."
    )

    def build(self) -> list[widgets.Widget]:
        trust = columns(
            self.view(
                Chart(),
                "Purity beside accuracy",
                lambda: self.call(self.study.plot.purity),
                on_click=lambda click: self.strip.select(self._sure_but_wrong(click.data)),
            ),
            self.view(Chart(), "Reliability", self.plot("reliability"), on_click=self._select_bin),
        )
        if len(self.study.teachers) == 1:
            self.strip = Strip(self, lambda: self._sure_but_wrong(self.teacher))
            return [
                trust,
                self.strip.widget,
                Text("guide", "Add a second teacher to see where teachers conflict."),
            ]
        conflict = columns(
            self._matrix("js", "JS divergence (at most 0.693)"),
            self._matrix("kl", "KL divergence (row ‖ column)"),
        )
        self.strip = Strip(self, lambda: self._conflicts(self.study.teachers))
        return [trust, conflict, self.strip.widget]

    def _matrix(self, measure: str, title: str) -> widgets.Widget:
        return self.view(
            Chart(),
            title,
            lambda: self.call(self.study.plot.divergence, measure=measure),
            on_click=self._select_pair,
        )

    def _conflicts(self, names: list[str]) -> Selection:
        who = " and ".join(names) if len(names) == 2 else "the teachers"
        return Selection(
            f"Where {who} conflict most",
            self.call(self.study.conflicts, names).index.tolist(),
            names,
        )

    def _sure_but_wrong(self, model: str) -> Selection:
        mistakes = self.study.predictions(models=[model]).query("label != predicted")
        rows = mistakes.sort_values("confidence", ascending=False)["image"].tolist()
        return Selection(f"The most confident mistakes of {model}", rows, [model])

    def _select_pair(self, click: Click) -> None:
        if click.x != click.y:
            self.strip.select(
                self._conflicts([self.study.teachers[place] for place in (click.y, click.x)])
            )

    def _select_bin(self, click: Click) -> None:
        chosen = self.study.reliability().loc[click.data]
        title = f"Where {chosen.model} is about {chosen.confidence:.0%} sure"
        self.strip.select(Selection(title, chosen.images, [chosen.model]))
