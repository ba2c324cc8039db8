"""The progress of a sweep, with its Stop button."""

from collections.abc import Callable

import ipywidgets as widgets

from workbench.distill.sweeps import Sweep
from workbench.errors import WorkbenchError
from workbench.panels.panel import Panel
from workbench.panels.views import Text, controls, set_visible, stack


class SweepStatus:
    def __init__(
        self, panel: Panel, sweep: Callable[[], Sweep | None], start: widgets.Button
    ) -> None:
        self._sweep, self._start = sweep, start
        self._text, self._bar = Text("muted", "", "wb-grow"), widgets.FloatProgress(max=1)
        stop = panel.button("Stop", self._stop)
        self.widget = stack(controls(self._text, stop, tight=True), self._bar, kind="wb-section")
        panel.part(self._draw, "runs", "steps")

    def _stop(self) -> None:
        if sweep := self._sweep():
            sweep.stop()

    def _draw(self) -> None:
        runs = sweep.runs if (sweep := self._sweep()) else []
        going = [run for run in runs if run.state == "running"]
        self._start.disabled = bool(going)
        set_visible(self.widget, bool(going))
        if going:
            ended = len(runs) - len(going)
            self._bar.value = (ended + sum(run.progress for run in going)) / len(runs)
            self._text.show(f"Run {ended + 1} of {len(runs)}")
        if failed := next((run for run in runs if run.state == "failed"), None):
            raise WorkbenchError(f"{failed.folder.record().message} (Run {failed.path.name}.)")
