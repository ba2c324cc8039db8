"""A run, going or ended, as its folder tells it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.data.loading import load_data
from workbench.data.samples import Data
from workbench.distill.folder import RunFolder, State
from workbench.distill.recipe import Recipe
from workbench.errors import WorkbenchError, unknown
from workbench.export.shipping import Export, export
from workbench.files import PathLike
from workbench.formulas.intervals import Estimate, paired_difference
from workbench.models.classifier import Classifier
from workbench.models.loading import load_model
from workbench.models.model import Model
from workbench.names import STUDENT
from workbench.progress import progress

POLL_SECONDS = 0.2
INTERRUPTED = "The run was cut off, by a killed process or a full disk; resume it."
ARMS = {
    "teacher": "teacher",
    "start": "student before",
    "control": "control (labels only)",
    "student": "distilled student",
}


@dataclass(frozen=True, repr=False)
class Outcome:
    """What one side of a run came to."""

    folder: RunFolder
    start: Model | None
    """The student that the run began with; without it, only a named architecture can be rebuilt."""
    data: Data | None = None
    """The study's, on which an export is checked."""
    arm: str = "student"

    @property
    def accuracy(self) -> float:
        """On validation."""
        return float(self.hits("val")[self.arm].mean())

    @property
    def test_accuracy(self) -> float | None:
        """None where the data has no test split."""
        hits = self.hits("test")
        return None if hits.empty else float(hits[self.arm].mean())

    @property
    def student(self) -> Model:
        self.hits("val")
        file = self.folder.weights(self.arm)
        note = f"The {ARMS[self.arm]} of the run {self.folder.path.name}."
        if self.start is None:
            return replace(load_model(file), notes=(note,))
        trained = replace(load_model(self.start.network, checkpoint=file), notes=(note,))
        # The file describes a transform= but can't hold it; the starting student still does.
        live = self.start.preprocessing
        is_same = dict(trained.preprocessing).items() <= dict(live).items()
        preprocessing = live if is_same else trained.preprocessing
        return trained.revised(origin=self.start.spec.origin, preprocessing=preprocessing)

    def export(self, path: PathLike, data: Any = None, int8: bool = False) -> Export:
        """Write the student alone as ONNX, with safetensors beside it, and check it on images.

        Args:
            data: what `load_data` takes or returns; by default the study's.
            int8: quantise the ONNX file.
        """
        if data is None and self.data is None:
            raise WorkbenchError(
                "An export is checked on real images, and this run was opened without its study; "
                f"give data=, such as the folder of {self.folder.record().data!r}."
            )
        images = load_data(self.data if data is None else data)
        return export(Classifier(STUDENT, self.student), images, path, int8)

    def hits(self, split: str) -> pd.DataFrame:
        """Whether teacher, start, control and student get each image of the split right."""
        table = self.folder.table("predictions")
        if table.empty or self.folder.state() == "running":
            state, message = self.folder.state(), self.folder.record().message
            advice = (
                "call run.wait() first." if state == "running" else message or "start it again."
            )
            raise WorkbenchError(f"The run is {state} and has no results; {advice}")
        table = table[table["split"] == split]
        return table[list(ARMS)].eq(table["label"], axis=0)


class Run(Outcome):
    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def recipe(self) -> Recipe:
        return Recipe.as_stored(self.folder.record().recipe)

    @property
    def state(self) -> State:
        return self.folder.state()

    @property
    def control(self) -> Outcome:
        """The same start, seed, views and steps, trained on the labels alone."""
        return Outcome(self.folder, self.start, self.data, "control")

    @property
    def history(self) -> pd.DataFrame:
        """From epoch 0, on validation: accuracy, agreement, KL and heatmap agreement."""
        return self.folder.table("history")

    @property
    def steps(self) -> pd.DataFrame:
        """Per step: each loss term before weighting, T, the weights and the gradient norm."""
        return self.folder.table("steps")

    @property
    def progress(self) -> float:
        steps = self.steps
        return 0.0 if steps.empty else steps["epoch"].iloc[-1] / self.recipe.epochs

    @property
    def has_results(self) -> bool:
        return self.state != "running" and not self.folder.table("predictions").empty

    @property
    def results(self) -> pd.DataFrame:
        """The accuracy of teacher, starting student, control and distilled student, by split."""
        columns = {
            name: hits.mean()
            for name, split in (("validation", "val"), ("test", "test"))
            if not (hits := self.hits(split)).empty
        }
        return pd.DataFrame(columns).rename(index=ARMS).rename_axis("model")

    @property
    def judged_on(self) -> str:
        """The test split where there is one, since recipes are chosen on validation."""
        return "val" if self.hits("test").empty else "test"

    def gain(self, over: str = "control") -> Estimate:
        """Accuracy gained over the "control" or the "start", with a paired 95% interval."""
        if over not in ARMS:
            raise unknown("comparison", over, ("control", "start", "teacher"))
        hits = self.hits(self.judged_on)
        return paired_difference(hits["student"].to_numpy(), hits[over].to_numpy())

    @property
    def verdict(self) -> str:
        gain, count = self.gain(), len(self.hits(self.judged_on))
        figures = gain.in_points(f"{count:,} {self.results.columns[-1]} images")
        if gain.low <= 0 <= gain.high:
            verdict = f"No clear difference from the control: {figures}."
        else:
            verdict = (
                f"Distillation {'beat' if gain.value > 0 else 'lost to'} its control: {figures}."
            )
        before = self.gain("start")
        if before.high < 0:
            verdict += (
                f" The student is {-100 * before.value:.1f} points worse than before the run."
            )
        return verdict

    def stop(self) -> None:
        """Ask it to end after this step. The results up to there are kept."""
        if self.state == "running":
            self.folder.stop_request.touch()

    def wait(self) -> "Run":
        """Block until it ends. Interrupting stops the run too."""
        wait_for([self])
        if self.state in ("failed", "interrupted"):
            cause = self.folder.record().message or INTERRUPTED
            raise WorkbenchError(f"{cause} (Run {self.path.name}.)")
        return self

    def __repr__(self) -> str:
        if not self.has_results:
            return f"<Run {self.path.name}: {self.state}, {self.progress:.0%} trained>"
        scores = self.results.rename_axis(None).to_string(float_format="{:.1%}".format)
        ending = f"{self.state}. {self.folder.record().message}".strip()
        return f"Run {self.path.name}, {ending}\n{self.verdict}\n\n{scores}"


def wait_for(runs: Sequence[Run]) -> None:
    """Block until all have ended. Interrupting stops them too."""
    task = (
        "Training the student and its control" if len(runs) == 1 else f"Training {len(runs)} runs"
    )
    going = sorted(runs, key=lambda run: run.folder.record().created)
    try:
        with progress(task) as report:
            for ended, run in enumerate(going):
                while run.state == "running":
                    report((ended + run.progress) / len(runs))
                    time.sleep(POLL_SECONDS)
    except KeyboardInterrupt:
        for run in going[::-1]:
            run.stop()
        raise


def stored_runs(
    parent: Path, data_digest: str, student: Model | None = None, data: Data | None = None
) -> list[Run]:
    """The readable runs in a folder that used this data, oldest first."""
    found = []
    for file in parent.glob("*/run.json"):
        with suppress(WorkbenchError):
            if (record := (folder := RunFolder(file.parent)).record()).data_digest == data_digest:
                found.append((record.created, Run(folder, student, data)))
    return [run for _, run in sorted(found, key=lambda pair: pair[0])]


def located(folder: PathLike, runs: Path) -> Path:
    """A run is given by its name in `runs`, or by its path."""
    return runs / folder if (runs / folder).is_dir() else Path(folder)


def load_run(folder: PathLike, student: Model | None = None) -> Run:
    """Open a stored run. `student` supplies the architecture, if that was a live module."""
    found = RunFolder(Path(folder).expanduser().resolve())
    found.record()
    return Run(found, student)
