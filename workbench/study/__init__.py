"""The facade. It only delegates, in a file for each kind of work."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.data.loading import load_data
from workbench.diagnose import examination
from workbench.diagnose.examination import History
from workbench.distill.recipe import Recipe
from workbench.distill.run import Run
from workbench.distill.suggestion import completed
from workbench.files import PathLike, without_cache
from workbench.measure import preparation
from workbench.measure.evidence import Evidence
from workbench.measure.single import Subject
from workbench.models.loading import ModelSource, as_model, named_teachers
from workbench.names import STUDENT
from workbench.plots.plots import Plots
from workbench.report import page, verification, writing
from workbench.report.verification import Verification
from workbench.report.writing import Report
from workbench.study.shipping import Shipping

if TYPE_CHECKING:
    from workbench.panels.dashboard import Dashboard
    from workbench.panels.shared import Shared


class Study(Shipping):
    """Teachers and a student, compared on validation images. Displaying it opens the dashboard.

    Wherever a method takes `teacher`, the default is the first. Images are given by their rows in
    `images`, and accuracies are fractions.

    Args:
        data: what `load_data` returns or takes.
        teachers: one, a list, or a dict by name; each is what `load_model` returns or takes.
        seed: decides any validation split, and the samples of the costly measures.
        sample_size: the most images that CKA uses; gradients use a quarter as many.
        runs: the folder that runs are saved in.
        history: how the student was trained, for `diagnose`: a run, its folder, or a CSV log.
    """

    def __init__(
        self,
        data: Any,
        teachers: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource],
        student: ModelSource,
        *,
        seed: int = 0,
        sample_size: int = 512,
        runs: PathLike = "runs",
        history: History = None,
    ) -> None:
        loaded = load_data(data)
        models = named_teachers(teachers) | {STUDENT: as_model(student)}
        self.evidence = preparation.prepare(loaded, models, seed, sample_size)
        self.runs, self.history = Path(runs).expanduser().resolve(), examination.located(history)

    def with_student(self, student: ModelSource) -> "Study":
        """A study of another student, on the same images with the same teachers."""
        return self._with(preparation.with_student(self.evidence, as_model(student)), None)

    def with_recipe(self, recipe: Recipe) -> "Study":
        """The same study, whose Distil tab and `distill()` start from this recipe."""
        study = self._with(self.evidence, self.history)
        study._recipe = recipe.but(teachers=completed(self.evidence, recipe).teachers)
        return study

    def _with(self, evidence: Evidence, history: Run | Path | None) -> "Study":
        study = object.__new__(Study)
        study.evidence, study.runs, study.history = evidence, self.runs, history
        return study

    # Reports

    def report(
        self,
        path: PathLike,
        teacher: str | None = None,
        *,
        limits: Mapping[str, float | str] | None = None,
        title: str | None = None,
        photos: bool = True,
        cases: int = 12,
        exported: PathLike | None = None,
    ) -> Report:
        """Write the audit report: one HTML file that opens offline and prints to A4.

        Args:
            limits: acceptance limits, such as {"min_accuracy": 0.9, "max_gap": 0.02}.
            photos: False leaves every photo out, and draws the heatmaps alone.
            cases: how many are drawn by the seeded rule; pinned images come on top.
            exported: an ONNX file to check; by default, any export of this student that is beside
                the report or in the working folder.
        """
        chosen = self.evidence.teacher(teacher)
        return writing.audit_report(
            self, path, chosen, limits or {}, title, photos, cases, exported
        )

    def decision_form(
        self,
        path: PathLike,
        image: Subject,
        teacher: str | None = None,
        *,
        note: str = "",
        title: str | None = None,
        photos: bool = True,
    ) -> Report:
        """Write one page that explains the decision on a row of `images`, or on any picture."""
        chosen = self.evidence.teacher(teacher)
        return writing.decision_form(self, path, image, chosen, note, title, photos)

    def verify(
        self, path: PathLike, *, exported: PathLike | None = None, image: Subject | None = None
    ) -> Verification:
        """Work out a report's hashes and figures without the cache, and name what differs."""
        written = page.read(path)
        with without_cache():
            fresh = self._with(preparation.afresh(self.evidence), self.history)
            return verification.verify(fresh, written, exported, image)

    # Display

    @property
    def plot(self) -> Plots:
        return Plots(self)

    @cached_property
    def _shared(self) -> "Shared":
        from workbench.panels.shared import Shared

        return Shared(self)

    def panel(self, *titles: str) -> "Dashboard":
        """Some of the dashboard's tabs, such as "Heatmaps". All panels of a study are linked."""
        from workbench.panels.dashboard import Dashboard

        return Dashboard(self._shared, titles)

    def _ipython_display_(self) -> None:
        self.panel()._ipython_display_()

    def __repr__(self) -> str:
        student = self.evidence.model(STUDENT).model.name
        return f"<Study of {self.data.name!r}: {', '.join(self.teachers)} → {student}>"
