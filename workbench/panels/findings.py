"""The findings at the top of the Overview tab."""

from collections.abc import Callable
from typing import Any

from workbench.diagnose.finding import Finding
from workbench.errors import WorkbenchError
from workbench.panels.panel import Panel
from workbench.panels.views import (
    Cards,
    Chart,
    Click,
    Text,
    columns,
    controls,
    set_visible,
    stack,
)

NEEDS = ("diagnosis", "finding")


class Findings:
    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._picked: Finding | None = None
        self._title, self._status = Text("title"), Text("muted")
        self._test = panel.button("Test this fix", self._start_test, button_style="primary")
        self._stop = panel.button("Stop", lambda: panel.shared.consultation.stop())
        listed = panel.view(Cards(), "Findings", self._list, *NEEDS, on_click=self._pick)
        chart, remedy, images = (
            panel.view(view, "", self._of_chosen(plot), *NEEDS)
            for view, plot in (
                (Chart(), "evidence"),
                (Cards(), "remedy"),
                (Cards(), "worst_images"),
            )
        )
        actions = controls(self._test, self._stop, self._status, tight=True)
        self._details = stack(
            self._title, columns(chart, stack(remedy, actions)), images, kind="wb-group"
        )
        panel.part(self._arrange, *NEEDS)
        self.widget = stack(listed, self._details)

    @property
    def _findings(self) -> list[Finding]:
        diagnosis = self._panel.shared.consultation.diagnosis
        return diagnosis.findings if diagnosis else []

    @property
    def _chosen(self) -> Finding | None:
        """The first, until another is clicked; that stays chosen as the ranking changes."""
        findings = self._findings
        return self._picked if self._picked in findings else next(iter(findings), None)

    def _list(self) -> object:
        panel, chosen = self._panel, self._chosen
        diagnosis = panel.shared.consultation.diagnosis
        panel.note(f"diagnosis = study.diagnose({panel.teacher!r})")
        place = self._findings.index(chosen) if chosen else None
        if chosen:
            panel.note(f"finding = diagnosis.findings[{place}]  # finding.test() tries its fix")
        return diagnosis and panel.call(panel.study.plot.findings, diagnosis, chosen=place)

    def _of_chosen(self, plot: str) -> Callable[[], Any]:
        panel = self._panel
        return lambda: self._chosen and panel.call(getattr(panel.study.plot, plot), self._chosen)

    def _arrange(self) -> None:
        consultation, chosen = self._panel.shared.consultation, self._chosen
        set_visible(self._details, chosen is not None)
        self._title.show(f"Evidence for {chosen.cause}" if chosen else None)
        self._test.disabled = consultation.is_busy
        set_visible(self._stop, consultation.testing is not None)
        testing = consultation.testing
        self._status.show(f"Testing {testing.cause}…" if testing else None)
        if consultation.error:
            raise WorkbenchError(consultation.error)

    def _pick(self, click: Click) -> None:
        self._picked = self._findings[click.data]
        self._panel.refresh({"finding"})

    def _start_test(self) -> None:
        if chosen := self._chosen:
            self._panel.shared.consultation.test(
                chosen, lambda task, share: self._status.show(f"{task}: {share:.0%}")
            )
