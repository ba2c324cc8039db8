"""The facade. It only delegates."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from torch import Tensor

from workbench.data.loading import load_data
from workbench.data.samples import Data
from workbench.diagnose import examination
from workbench.diagnose.diagnosis import Diagnosis
from workbench.diagnose.examination import History
from workbench.distill import (
    comparison,
    estimate,
    hint_search,
    launching,
    probing,
    suggestion,
    sweeps,
)
from workbench.distill.hint_search import HintTrials, Pairs
from workbench.distill.job import data_digest
from workbench.distill.presets import DEFAULT
from workbench.distill.recipe import Recipe
from workbench.distill.run import Run, load_run, stored_runs
from workbench.distill.sweeps import Sweep
from workbench.files import PathLike
from workbench.formulas.intervals import Estimate
from workbench.measure import (
    faithfulness,
    gradients,
    heatmaps,
    preparation,
    scores,
    similarity,
    single,
    soft_labels,
    teachers,
)
from workbench.measure.evidence import Rows
from workbench.measure.heatmaps import Target
from workbench.measure.similarity import LayerChoice
from workbench.measure.single import Region, Subject
from workbench.models.loading import ModelSource, as_model, named_teachers
from workbench.names import STUDENT
from workbench.plots.plots import Plots

if TYPE_CHECKING:
    from workbench.panels.dashboard import Dashboard
    from workbench.panels.shared import Shared


class Study:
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
        self.runs, self._history = Path(runs).expanduser().resolve(), examination.located(history)

    def with_student(self, student: ModelSource) -> "Study":
        """A study of another student, on the same images with the same teachers."""
        study = object.__new__(Study)
        study.evidence = preparation.with_student(self.evidence, as_model(student))
        study.runs, study._history = self.runs, None
        return study

    # What is studied

    @property
    def data(self) -> Data:
        return self.evidence.data

    @property
    def classes(self) -> list[str]:
        """In the order of the columns of `logits`."""
        return list(self.evidence.classes)

    @property
    def teachers(self) -> list[str]:
        return list(self.evidence.teachers)

    @property
    def images(self) -> pd.DataFrame:
        """The evaluated images: path and label. Its rows match those of every array."""
        return scores.images(self.evidence)

    @property
    def notes(self) -> dict[str, list[str]]:
        """How the data was split, and each model's weights, head and preprocessing."""
        return scores.notes(self.evidence)

    @property
    def skipped(self) -> dict[str, str]:
        """Each file that could not be used, with the reason."""
        return dict(self.data.skipped)

    def inputs(self, model: str, images: Rows) -> Tensor:
        """The exact tensor that the model sees."""
        return self.evidence.inputs(model, self.evidence.rows(images))

    def logits(self, model: str) -> np.ndarray:
        """Images × classes."""
        return self.evidence.logits(model).copy()

    # Scores

    def overview(self, teacher: str | None = None) -> pd.DataFrame:
        """Per model: accuracy and its 95% interval, fidelity to the teacher, size and cost."""
        return scores.overview(self.evidence, self.evidence.teacher(teacher))

    def gap(self, teacher: str | None = None) -> Estimate:
        """The teacher's accuracy less the student's, with a paired 95% interval."""
        return scores.gap(self.evidence, self.evidence.teacher(teacher))

    def by_set(self, teacher: str | None = None) -> pd.DataFrame:
        """Accuracy, agreement and KL on a training sample, on validation and on each domain."""
        return scores.by_set(self.evidence, self.evidence.teacher(teacher))

    def class_gap(self, teacher: str | None = None) -> pd.DataFrame:
        """Both accuracies per class, the widest gap first."""
        return scores.class_gap(self.evidence, self.evidence.teacher(teacher))

    def confusion_difference(
        self, teacher: str | None = None, most_classes: int = 1000
    ) -> pd.DataFrame:
        """The student's confusion matrix less the teacher's, where they differ most."""
        return scores.confusion_difference(
            self.evidence, self.evidence.teacher(teacher), most_classes
        )

    def at_threshold(self, threshold: float = 0.5, positive: str | int = 1) -> pd.DataFrame:
        """Recall and precision when `positive` is flagged from this probability up."""
        return scores.at_threshold(self.evidence, threshold, positive)

    # Soft labels and teachers

    def predictions(
        self, temperature: float = 1.0, models: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """A row per image and model: label, predicted, confidence, and entropy in nats."""
        return soft_labels.predictions(self.evidence, temperature, self.evidence.names(models))

    def soft_labels(
        self, image: int, temperature: float = 1.0, models: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """One image's probabilities, classes × models."""
        return soft_labels.distribution(
            self.evidence, image, temperature, self.evidence.names(models)
        )

    def entropy_curve(self, models: Sequence[str] | None = None) -> pd.DataFrame:
        """Mean entropy in nats, temperatures × models."""
        return soft_labels.entropy_curve(self.evidence, self.evidence.names(models))

    def suggested_temperature(self, teacher: str | None = None) -> float:
        """A rule of thumb: half the standard deviation of the teacher's logits, and at least 1."""
        return suggestion.suggested_temperature(self.evidence, self.evidence.teacher(teacher))

    def purity(self) -> pd.DataFrame:
        """Per model: mean top-1 confidence, accuracy, and calibration error (`ece`)."""
        return teachers.purity(self.evidence)

    def reliability(self) -> pd.DataFrame:
        """Per model and equal-count bin: confidence, accuracy and the bin's images."""
        return teachers.reliability(self.evidence)

    def divergence(self, temperature: float = 1.0, measure: str = "js") -> pd.DataFrame:
        """Teacher × teacher, in nats: "js", or "kl" for KL(row‖column)."""
        return teachers.divergence(self.evidence, temperature, measure)

    def conflicts(
        self, between: Sequence[str] | None = None, temperature: float = 1.0
    ) -> pd.DataFrame:
        """The images by their mean JS divergence between teachers, the largest first."""
        return teachers.conflicts(
            self.evidence, self.evidence.names(between or self.teachers), temperature
        )

    # Heatmaps, layers and gradients

    def heatmaps(
        self,
        model: str,
        images: Rows,
        layer: str | None = None,
        target: Target = None,
        method: str = "gradcam",
        versus: Target = None,
    ) -> np.ndarray:
        """Images × height × width on the method's grid, unscaled; by default for the true class.

        With `versus`, it is the evidence for `target` and against that class.
        """
        rows = self.evidence.rows(images)
        classes = heatmaps.targets(self.evidence, rows, target)
        rivals = None if versus is None else heatmaps.targets(self.evidence, rows, versus)
        return heatmaps.heatmaps(self.evidence, model, rows, layer, classes, method, rivals)

    def heatmap_checks(
        self, models: Sequence[str] | None = None, methods: Sequence[str] = ("gradcam",)
    ) -> pd.DataFrame:
        """Per model and method: a verdict, from deletion, insertion and randomised weights."""
        chosen = [methods] if isinstance(methods, str) else methods
        return faithfulness.checks(self.evidence, self.evidence.names(models), chosen)

    def heatmap_curves(self, model: str = STUDENT, method: str = "gradcam") -> pd.DataFrame:
        """The mean probability of its answer as the hottest pixels, or random ones, go or come."""
        return faithfulness.curves(self.evidence, model, method)

    def classify(
        self, image: Subject, blank: Region | None = None, models: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Classes × models: the probabilities for one picture, perhaps with a region blanked."""
        picture = single.blanked(single.opened(self.evidence, image), blank)
        names = self.evidence.names(models)
        found = {name: single.probabilities(self.evidence, name, picture) for name in names}
        return pd.DataFrame(found, pd.Index(self.classes, name="class"))

    def heatmap_agreement(self, teacher: str | None = None) -> pd.DataFrame:
        """Per image, for the true class: Spearman, IoU of the top fifth, heat inside any mask."""
        return heatmaps.agreement(self.evidence, self.evidence.teacher(teacher))

    def heatmap_yardsticks(self, teacher: str | None = None) -> pd.DataFrame:
        """Mean agreement with the teacher's map of each other model's, and of another image's."""
        return heatmaps.yardsticks(self.evidence, self.evidence.teacher(teacher))

    def layers(self, model: str, which: LayerChoice = "stages") -> pd.DataFrame:
        """The shapes of the model's "stages", "blocks" or "all" layers, by module path."""
        return similarity.layer_table(self.evidence, model, which)

    def activity(
        self, model: str, image: int, which: LayerChoice = "stages"
    ) -> dict[str, np.ndarray]:
        """Each layer's mean squared activation per cell, on one image."""
        return similarity.activity(self.evidence, model, image, which)

    def layer_similarity(
        self,
        teacher: str | None = None,
        teacher_layers: LayerChoice = "stages",
        student_layers: LayerChoice = "stages",
    ) -> pd.DataFrame:
        """Linear CKA, teacher layers × student layers."""
        return similarity.layer_similarity(
            self.evidence, self.evidence.teacher(teacher), teacher_layers, student_layers
        )

    def gradient_variance(
        self, model: str = STUDENT, loss: str = "task", recipe: Recipe | None = None
    ) -> pd.DataFrame:
        """Per module with parameters: of the "task" loss, or the student's "soft" or "hint"."""
        found = probing.loss_statistics(self.evidence, model, loss, recipe)
        return gradients.variance_table(self.evidence.model(model), found, loss)

    def gradient_norms(
        self, model: str = STUDENT, loss: str = "task", recipe: Recipe | None = None
    ) -> pd.DataFrame:
        """The norm of each sampled image's gradient, images × modules."""
        found = probing.loss_statistics(self.evidence, model, loss, recipe)
        return gradients.norm_table(self.evidence.model(model), found, loss)

    # Diagnosis

    def diagnose(self, teacher: str | None = None, history: History = None) -> Diagnosis:
        """Why the student underperforms: ranked `findings`, each with evidence and a remedy.

        `history` is a run, its folder, or a CSV log; by default the study's, or else the stored
        run that made this student.
        """
        *_, diagnosis = self.diagnose_stepwise(teacher, history)
        return diagnosis

    def diagnose_stepwise(
        self, teacher: str | None = None, history: History = None
    ) -> Iterator[Diagnosis]:
        """The same, as it stands after each check."""
        chosen = self.evidence.teacher(teacher)
        source = examination.located(history) or self._history
        return examination.stepwise(self.evidence, chosen, self.runs, source)

    # Choosing hints

    def rank_hints(
        self,
        teacher: str | None = None,
        teacher_layers: LayerChoice = "stages",
        student_layers: LayerChoice = "stages",
        afresh: bool = False,
    ) -> pd.DataFrame:
        """Pairs of layers, the most promising first: shapes, CKA, channel ratio, depths, why."""
        return hint_search.pair_table(
            self.evidence, self.evidence.teacher(teacher), teacher_layers, student_layers, afresh
        )

    def hint_gradients(self, recipe: Recipe) -> pd.Series:
        """The variance of its hints' gradient, and that gradient's cosine with the task's."""
        return hint_search.pair_gradients(self.evidence, recipe)

    def start_hint_trials(
        self, recipe: Recipe | None = None, pairs: Pairs = 3, seeds: Iterable[int] | None = None
    ) -> HintTrials:
        """Queue half-length runs with no hint and with each of `pairs`, or of so many best."""
        return hint_search.start_trials(
            self.evidence, recipe or self.suggested_recipe(), pairs, seeds, self.runs
        )

    def try_hints(
        self, recipe: Recipe | None = None, pairs: Pairs = 3, seeds: Iterable[int] | None = None
    ) -> pd.DataFrame:
        """The same, but wait, and give each pair's gain over no hint on validation."""
        return self.start_hint_trials(recipe, pairs, seeds).wait().gains

    # Training

    def suggested_recipe(self, teacher: str | None = None, preset: str = DEFAULT) -> Recipe:
        """One of `wb.PRESETS`, with the temperature, layers and epochs that suit this study."""
        return suggestion.suggested_recipe(self.evidence, self.evidence.teacher(teacher), preset)

    def start(self, recipe: Recipe | None = None) -> Run:
        """Begin to train a copy of the student, beside its control, and return at once."""
        chosen = self.suggested_recipe() if recipe is None else recipe
        return launching.start(self.evidence, [chosen], self.runs)[0]

    def distill(self, recipe: Recipe | None = None) -> Run:
        """The same as `start`, but wait for the end."""
        return self.start(recipe).wait()

    def start_sweep(self, recipes: Iterable[Recipe], seeds: Iterable[int] | None = None) -> Sweep:
        """Queue a run for each recipe and seed, and return at once."""
        return sweeps.start(self.evidence, sweeps.with_seeds(recipes, seeds), self.runs)

    def sweep(self, recipes: Iterable[Recipe], seeds: Iterable[int] | None = None) -> pd.DataFrame:
        """Train them all, and give a row per recipe, pooled over `seeds`."""
        return self.start_sweep(recipes, seeds).wait().table

    def estimate(
        self, recipes: Recipe | Iterable[Recipe], seeds: Iterable[int] | None = None
    ) -> float:
        """Roughly how many seconds a run or a sweep would take here."""
        groups = sweeps.with_seeds(recipes, seeds)
        return estimate.seconds_for(self.evidence, [one for group in groups for one in group])

    def compare(self, runs: Run | Sequence[Run] | None = None) -> pd.DataFrame:
        """A row per recipe, pooled over its seeds; by default of all the stored runs."""
        chosen = [runs] if isinstance(runs, Run) else runs
        return comparison.compare(
            comparison.by_recipe(self.stored_runs() if chosen is None else chosen)
        )

    def resume(self, run: Run | PathLike) -> Run:
        """Go on with an unfinished run from its last whole epoch, and return at once."""
        return launching.resume(self.evidence, run if isinstance(run, Run) else self.load_run(run))

    def stored_runs(self) -> list[Run]:
        """The runs in the folder `runs` that used these images, oldest first."""
        return stored_runs(self.runs, data_digest(self.data), self.evidence.model(STUDENT).model)

    def load_run(self, folder: PathLike) -> Run:
        """A stored run of this student's architecture, by its path or its name in `runs`."""
        path = self.runs / folder if (self.runs / folder).is_dir() else folder
        return load_run(path, self.evidence.model(STUDENT).model)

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
