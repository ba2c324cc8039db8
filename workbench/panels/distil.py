"""The Distil tab."""

import shlex
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from workbench.distill import worker
from workbench.distill.estimate import spoken
from workbench.distill.run import Run
from workbench.distill.suggestion import completed
from workbench.errors import WorkbenchError
from workbench.figures.training import EPOCH_MEASURES, STEP_MEASURES
from workbench.panels.panel import Panel
from workbench.panels.recipe_editor import RecipeEditor
from workbench.panels.views import (
    Cards,
    Chart,
    Text,
    columns,
    controls,
    measure_menu,
    set_visible,
    stack,
)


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
        editor = RecipeEditor(self).widget
        self.start = self.button("Start", self._start, button_style="primary")
        self.stop = self.button("Stop", self._stop)
        self.resume = self.button("Resume", self._resume)
        self.status, self.bar = Text("muted"), widgets.FloatProgress(max=1)
        self.estimate, self.saved = Text("muted", "", "wb-grow"), Text("muted")
        self.file = widgets.Text("recipe.toml", _dom_classes=["wb-wide"])
        self.part(lambda: self.note(f"run = study.distill({self.shared.recipe!r})"), "recipe")
        self.part(self._draw_status, "run", "steps")

        self.curves = columns(
            self._curve("run_epochs", "Per epoch", EPOCH_MEASURES),
            self._curve("run_steps", "Per step", STEP_MEASURES),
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
            self.view(Cards(), "", self._of_ended_run("run_result"), "run"),
            self.view(Cards(), "", self._of_ended_run("before_and_after"), "run"),
        )
        self.part(self._arrange, "run")
        self.part(self._draw_estimate, "recipe", "run")
        save = self.button("Save the recipe as", self._save)
        buttons = controls(
            self.start, self.stop, self.resume, self.estimate, save, self.file, tight=True
        )
        return [editor, buttons, self.saved, self.status, self.bar, self.curves, self.result]

    def _curve(self, plot: str, label: str, measures: dict[str, Any]) -> widgets.Widget:
        menu = self.local(measure_menu(label, measures), plot)

        def make() -> Any:
            run = self.shared.run
            return run and self.call(
                getattr(self.shared.run_study.plot, plot), run, measure=menu.value
            )

        return stack(
            controls(menu), self.view(Chart(), "", make, "run", "steps", plot), kind="wb-section"
        )

    def _ended(self) -> Run | None:
        run = self.shared.run
        return run if run and run.has_results else None

    def _of_ended_run(self, plot: str) -> Callable[[], Any]:
        return lambda: (
            (run := self._ended()) and self.call(getattr(self.shared.run_study.plot, plot), run)
        )

    def _arrange(self) -> None:
        set_visible(self.curves, self.shared.run is not None)
        set_visible(self.result, self._ended() is not None)

    def _draw_estimate(self) -> None:
        self.estimate.show(None)
        if self.study.data.train and not self.start.disabled:
            seconds = self.study.estimate(self.shared.recipe)
            self.estimate.show(
                f"About {spoken(seconds)}, on {len(self.study.data.train):,} images."
            )

    def _draw_status(self) -> None:
        run = self.shared.run
        state = run.state if run else None
        self.start.disabled, self.stop.disabled = state == "running", state != "running"
        set_visible(self.bar, state == "running")
        set_visible(self.resume, state not in (None, "running", "finished"))
        if run is None:
            self.status.show(None)
            return
        if state == "running":
            self.bar.value = share = run.progress
            going = f"Training: {share:.0%}" if share else "Preparing…"
            is_stopping = run.folder.stop_request.exists()
            self.status.show(
                "Stopping, once the control has taken the same steps…" if is_stopping else going
            )
            return
        message = run.folder.record().message
        reached = "" if state == "finished" else f" at {run.progress:.0%}"
        self.status.show(
            f"{str(state).capitalize()}{reached}. {'' if state == 'failed' else message} "
            f"Saved as {run.path.parent.name}/{run.path.name}."
        )
        if state == "failed":
            raise WorkbenchError(message)

    def _start(self) -> None:
        if not (self.shared.run and self.shared.run.state == "running"):  # else a double click
            self.shared.follow(self.study.start(self.shared.recipe), self.study)

    def _stop(self) -> None:
        if self.shared.run:
            self.shared.run.stop()
            self.refresh({"steps"})

    def _resume(self) -> None:
        if self.shared.run:
            self.shared.follow(self.shared.run_study.resume(self.shared.run), self.shared.run_study)

    def _save(self) -> None:
        self.saved.show(None)
        path = self.file.value.strip() or "recipe.toml"
        completed(self.study.evidence, self.shared.recipe).save(path)
        self.saved.show(
            f"Saved. For a full run: workbench distill {shlex.quote(path)}, with this study's "
            "--study file or its --data, --teacher and --student."
        )

    def _inspect(self) -> None:
        if run := self._ended():
            self.inspect_student(run, self.shared.run_study)
