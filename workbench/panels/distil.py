"""The Distil tab."""

import threading
import time
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from workbench.distill import worker
from workbench.distill.run import Run
from workbench.errors import WorkbenchError
from workbench.panels.hint_editor import HintEditor
from workbench.panels.panel import Panel
from workbench.panels.shared import Shared
from workbench.panels.views import Cards, Chart, Text, columns, controls, set_visible, stack

REDRAW_SECONDS = 1.0
WEIGHTS = {
    "soft_weight": "Weights: soft labels α",
    "hint_weight": "hints β",
    "task_weight": "true labels γ",
}


class Distil(Panel):
    title = "Distil"
    guide = (
        "Train a copy of the student on the teacher's soft labels and hints. A control takes the "
        "same steps on the same views with labels alone, so the gap between the two is what "
        "distillation did. The notebook stays usable meanwhile."
    )

    def build(self) -> list[widgets.Widget]:
        if self.study.data.train:
            worker.warm_up()
        hints = HintEditor(self).widget
        weights = [
            self.setting(
                widgets.BoundedFloatText(description=label, min=0, max=100, step=0.1), name
            )
            for name, label in WEIGHTS.items()
        ]
        epochs = self.setting(
            widgets.BoundedIntText(description="Epochs", min=1, max=1000), "epochs"
        )
        self.start = self.button("Start", self._start, button_style="primary")
        self.stop = self.button("Stop", self._stop)
        self.status, self.bar = Text("muted", "", "wb-grow"), widgets.FloatProgress(max=1)
        self.part(self._note_call, "temperature", "hints", "epochs", *WEIGHTS)
        self.part(self._draw_status, "run", "steps")

        self.curves = columns(
            self.view(Chart(), "Accuracy", self._of_run("run_accuracy"), "run", "steps"),
            self.view(Chart(), "The student's losses", self._of_run("run_losses"), "run", "steps"),
        )
        self.inspect = self.button(
            "Inspect this student in every tab", self._inspect, button_style="primary"
        )
        verdict = self.view(
            Text("verdict", "", "wb-grow"),
            "",
            lambda: (run := self._ended()) and run.verdict,
            "run",
        )
        self.result = stack(
            controls(verdict, self.inspect),
            self.view(Cards(), "", self._of_run("run_result", ended=True), "run"),
            self.view(Cards(), "", self._of_run("before_and_after", ended=True), "run"),
        )
        self.part(self._arrange, "run")
        return [
            hints,
            controls(self.temperature_slider(), epochs),
            controls(*weights),
            controls(self.start, self.stop, self.status, tight=True),
            self.bar,
            self.curves,
            self.result,
        ]

    def _ended(self) -> Run | None:
        run = self.shared.run
        return run if run and run.state != "running" and run.has_results else None

    def _of_run(self, plot: str, ended: bool = False) -> Callable[[], Any]:
        def make() -> Any:
            run = self._ended() if ended else self.shared.run
            return run and self.call(getattr(self.shared.run_study.plot, plot), run)

        return make

    def _note_call(self) -> None:
        self.note(f"run = study.distill({self.shared.recipe!r})")

    def _arrange(self) -> None:
        set_visible(self.curves, self.shared.run is not None)
        set_visible(self.result, self._ended() is not None)

    def _draw_status(self) -> None:
        run = self.shared.run
        state = run.state if run else None
        self.start.disabled, self.stop.disabled = state == "running", state != "running"
        set_visible(self.bar, state == "running")
        if run is None:
            self.status.show(
                f"Starts from the student's weights, on {len(self.study.data.train):,} images."
            )
        elif state == "running":
            self.bar.value = share = run.progress
            stage = (
                "Stopping…"
                if run.folder.stop_request.exists()
                else f"Training: {share:.0%}"
                if share
                else "Preparing…"
            )
            self.status.show(stage)
        else:
            place = f"{run.path.parent.name}/{run.path.name}"
            reached = "" if state == "finished" else f" at {run.progress:.0%}"
            self.status.show(f"{str(state).capitalize()}{reached}. Saved as {place}.")
            if message := run.folder.record().message:
                raise WorkbenchError(message)

    def _start(self) -> None:
        if self.shared.run and self.shared.run.state == "running":
            return  # a double click
        run = self.study.start(self.shared.recipe)
        self.shared.change(run=run, run_study=self.study)
        threading.Thread(target=_watch, args=(self.shared, run), daemon=True).start()

    def _stop(self) -> None:
        if self.shared.run:
            self.shared.run.stop()
            self.refresh({"steps"})

    def _inspect(self) -> None:
        if run := self._ended():
            self.shared.studies[run.path.name] = self.shared.run_study.with_student(run.student)
            self.shared.change(student=run.path.name)
            if self.open_tab:
                self.open_tab("Overview")


def _watch(shared: Shared, run: Run) -> None:
    while run.state == "running":
        time.sleep(REDRAW_SECONDS)
        shared.announce({"steps"})
    shared.announce({"run"})
