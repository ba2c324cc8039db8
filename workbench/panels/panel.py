"""What every panel does: redraw what a change touches, and note the calls that it makes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec, TypeVar

import ipywidgets as widgets
import numpy as np
import pandas as pd

from workbench.diagnose.diagnosis import Diagnosis
from workbench.diagnose.finding import Finding
from workbench.distill.recipe import Recipe
from workbench.distill.run import Run
from workbench.errors import WorkbenchError
from workbench.panels.feedback import Feedback
from workbench.panels.shared import ORIGINAL, Shared
from workbench.panels.views import Cards, Chart, Click, Text, close_all, stack, toggle

if TYPE_CHECKING:
    from workbench.study import Study

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

FIRST_IMAGES, FEW_IMAGES = 3, 32
EVERYTHING = {"student", "teacher"}
"""Changes that every part of a panel depends on."""


@dataclass
class Part:
    draw: Callable[[], None]
    needs: set[str]
    code: list[str] = field(default_factory=list)
    error: str = ""


class Panel:
    """A subclass gives a title, a guide, and `build`, which is called when it is first shown."""

    title: ClassVar[str]
    guide: ClassVar[str]

    def __init__(self, shared: Shared, open_tab: Callable[[str], None] | None = None) -> None:
        self.shared, self.open_tab = shared, open_tab
        self.widget = stack()
        self.is_shown = False
        self._parts: list[Part] = []
        self._drawing: Part | None = None
        self._stale = set(EVERYTHING)
        self._failure = ""
        self._is_refreshing = False

    @property
    def study(self) -> "Study":
        return self.shared.study

    @property
    def teacher(self) -> str:
        return self.shared.teacher

    def build(self) -> list[widgets.Widget]:
        raise NotImplementedError

    def drawn(self) -> None:
        """Called once it shows a new student or teacher, to begin any slow work."""

    def show(self) -> None:
        with self.shared.lock:
            self.is_shown = True
            if not self.widget.children:
                self._assemble()
            self.refresh(set())

    def _assemble(self) -> None:
        self.feedback, self._code = Feedback(), Text("code")
        show_code = toggle("Show the Python", self._code, _dom_classes=["wb-quiet"])
        top = (Text("guide", self.guide), *self.feedback.widgets)
        self.widget.children = top
        self.act(lambda: self._look_first(top))
        body: list[widgets.Widget] = []
        self.act(lambda: body.extend(self.build()))
        if not body:
            self._parts.clear()
        self.widget.children = (*top, *body, widgets.HBox([show_code]), self._code)

    def _look_first(self, top: tuple[widgets.Widget, ...]) -> None:
        """While a new study is measured, show a few heatmaps, which take a moment."""
        evidence = self.study.evidence
        if len(evidence.samples) <= FEW_IMAGES or all(map(evidence.is_surveyed, evidence.models)):
            return
        gallery = Cards("wb-unpinnable")
        look = stack(Text("title", "A first look, while all the images are measured"), gallery)
        try:
            with suppress(WorkbenchError):  # a network without a grid has no heatmaps
                rows = evidence.order[:FIRST_IMAGES]
                gallery.show(self.study.plot.heatmaps(rows, self.teacher))
                self.widget.children = (*top, look)
            evidence.surveys(*evidence.models)
        finally:
            self.widget.children = top
            close_all(look)

    def refresh(self, changed: set[str]) -> None:
        """A hidden panel only notes the change, and catches up when it is shown."""
        with self.shared.lock:
            self._stale |= changed
            if not self.is_shown or self._is_refreshing:
                return
            self._is_refreshing, is_new = True, bool(self._stale & EVERYTHING)
            try:
                while self._stale:
                    changed, self._stale = self._stale, set()
                    for part in self._parts:
                        if changed & (part.needs | EVERYTHING):
                            self._draw(part)
            finally:
                self._is_refreshing = False
            self._report()
            if is_new:
                self.drawn()

    def _draw(self, part: Part) -> None:
        self._drawing, part.code = part, []
        part.error = self.feedback.attempt(part.draw)
        self._drawing = None

    def act(self, action: Callable[[], object]) -> None:
        """Do what a click asked for, with any error in the banner."""
        with self.shared.lock:
            self.shared.announce(set())  # whatever happened on disk meanwhile
            self._failure = self.feedback.attempt(action)
            self._report()

    def _report(self) -> None:
        errors = dict.fromkeys([self._failure, *(part.error for part in self._parts)])
        self.feedback.banner.show(" ".join(filter(None, errors)))
        lines = dict.fromkeys(line for part in self._parts for line in part.code)
        student = self.shared.student
        swap = (
            []
            if student == ORIGINAL
            else [f"study = study.with_student(study.load_run({student!r}).student)"]
        )
        self._code.show("\n".join([*swap, *lines]))

    # For subclasses

    def call(
        self,
        method: Callable[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Call a method of the study or of its plots, and note the line that does the same."""
        owner = "study.plot" if "Plots." in method.__qualname__ else "study"
        named = (f"{key}={_literal(value)}" for key, value in kwargs.items() if value is not None)
        self.note(f"{owner}.{method.__name__}({', '.join([*map(_literal, args), *named])})")
        return method(*args, **kwargs)

    def note(self, line: str) -> None:
        if self._drawing:
            self._drawing.code.append(line)

    def plot(self, name: str) -> Callable[[], Any]:
        """The maker of a plot that needs only the chosen teacher."""
        return lambda: self.call(getattr(self.study.plot, name), teacher=self.teacher)

    def part(self, draw: Callable[[], None], *needs: str) -> None:
        """Run `draw` now and whenever the teacher, the student or one of `needs` changes."""
        self._parts.append(Part(draw, set(needs)))

    def view(
        self,
        view: Chart | Cards | Text,
        title: str,
        make: Callable[[], Any],
        *needs: str,
        on_click: Callable[[Click], None] | None = None,
    ) -> widgets.Widget:
        """A titled view of what `make` gives. If that fails, it goes blank rather than stale."""

        def draw() -> None:
            content = None
            try:
                content = make()
            finally:
                view.show(content)

        self.part(draw, *needs)
        if on_click and not isinstance(view, Text):
            view.on_click(self.guarded(on_click))
        return stack(Text("title", title), view, kind="wb-section") if title else view

    def guarded(self, action: Callable[[Any], None]) -> Callable[[Any], None]:
        return lambda argument: self.act(lambda: action(argument))

    def button(self, label: str, action: Callable[[], None], **settings: Any) -> widgets.Button:
        button = widgets.Button(description=label, **settings)
        button.on_click(self.guarded(lambda _: action()))
        return button

    def on_change(self, control: widgets.ValueWidget, action: Callable[[Any], None]) -> Any:
        """React to the user, but not to the panel setting the control while it draws."""
        react = self.guarded(action)

        def observe(change: Any) -> None:
            with self.shared.lock:
                if not self._is_refreshing:
                    react(change.new)

        control.observe(observe, "value")
        return control

    def local(self, control: widgets.ValueWidget, name: str) -> Any:
        """A control that only this panel cares about; parts depend on it by `name`."""
        return self.on_change(control, lambda _: self.refresh({name}))

    def setting(self, control: widgets.ValueWidget, name: str) -> Any:
        """A control for one setting of the shared recipe. Where that may be None, 0 is."""
        is_optional = Recipe.model_fields[name].default is None

        def draw() -> None:
            value = getattr(self.shared.recipe, name)
            if hasattr(control, "max"):
                value = value or 0
                control.min, control.max = min(control.min, value), max(control.max, value)
            control.value = value

        def revise(value: Any) -> None:
            value = round(value, 9) if isinstance(value, float) else value
            try:
                self.shared.revise(**{name: (value or None) if is_optional else value})
            except WorkbenchError:
                self.refresh({name})  # the control goes back to what would be trained
                raise

        self.part(draw, name)
        return self.on_change(control, revise)

    def inspect_student(self, run: Run, study: "Study") -> None:
        self.shared.studies[run.path.name] = study.with_student(run.student)
        self.shared.change(student=run.path.name)
        if self.open_tab:
            self.open_tab("Overview")

    def edit_pin(self, click: Click) -> None:
        if click.action == "unpin":
            self.study.unpin(click.data)
        else:
            self.study.pin(click.data, click.text if click.action == "note" else None)
        # Drawing this panel again would take the cursor out of the note.
        was_shown, self.is_shown = self.is_shown, self.is_shown and click.action != "note"
        self.shared.announce({"pins"})
        self.is_shown = was_shown

    def temperature_slider(self) -> widgets.FloatSlider:
        slider = widgets.FloatSlider(
            description="Temperature", min=0.5, max=16, step=0.1, readout_format=".1f"
        )
        slider.layout.width = "340px"
        return self.setting(slider, "temperature")


def _literal(value: Any) -> str:
    if isinstance(value, Run):
        return f"study.load_run({value.path.name!r})"
    if isinstance(value, Diagnosis | Finding):
        return type(value).__name__.lower()
    if isinstance(value, bytes):
        return repr("your-picture.jpg")
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, pd.DataFrame):
        return "gains"  # the one table that a panel passes on; it notes the line that makes it
    return repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
