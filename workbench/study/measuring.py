"""The part of `Study` that measures and diagnoses."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from workbench.data.samples import Data
from workbench.diagnose import examination
from workbench.diagnose.diagnosis import Diagnosis
from workbench.diagnose.examination import History
from workbench.distill import (
    probing,
    suggestion,
)
from workbench.distill.recipe import Recipe
from workbench.distill.run import Run
from workbench.formulas.intervals import Estimate
from workbench.measure import (
    faithfulness,
    gradients,
    heatmaps,
    scores,
    similarity,
    single,
    soft_labels,
    teachers,
)
from workbench.measure.evidence import Evidence, Rows
from workbench.measure.heatmaps import Target
from workbench.measure.similarity import LayerChoice
from workbench.measure.single import Region, Subject
from workbench.names import STUDENT


class Measuring:
    evidence: Evidence
    runs: Path
    history: Run | Path | None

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

    def measure(self) -> None:
        """Logits, Grad-CAMs, CKA and the student's gradients at once: quicker than one by one."""
        gradients.measure_together(self.evidence)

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
        source = examination.located(self.history if history is None else history)
        return examination.stepwise(self.evidence, chosen, self.runs, source)
