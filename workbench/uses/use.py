"""What every use comes to: a study, a recipe, and the exams by which a run is judged."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from workbench.data.samples import Data, Sample
from workbench.distill.recipe import Recipe
from workbench.distill.run import Outcome, Run
from workbench.errors import WorkbenchError
from workbench.figures.cards import card
from workbench.formulas.intervals import paired_difference
from workbench.measure.attacks import withstands
from workbench.measure.evidence import Evidence
from workbench.models.classifier import Classifier
from workbench.models.model import Model
from workbench.names import STUDENT
from workbench.study import Study


@dataclass(frozen=True)
class Exam:
    samples: Sequence[Sample]
    among: Sequence[str] = ()
    """The classes that may be answered; by default all."""
    attack: float = 0.0

    def hits(self, evidence: Evidence, classifier: Classifier) -> np.ndarray:
        if self.attack:
            return withstands(evidence, classifier, self.samples, self.attack)
        logits = evidence.logits_on(classifier, self.samples)
        is_allowed = np.isin(evidence.classes, self.among or evidence.classes)
        answers = np.where(is_allowed, logits, -np.inf).argmax(1)
        return answers == evidence.data.label_indices(self.samples)


@dataclass(frozen=True, repr=False)
class Judgement:
    table: pd.DataFrame
    """By exam: the accuracy of teacher, start, control and student, and the gain over control."""
    control: str

    def _repr_html_(self) -> str:
        return card("judgement", table=self.table, control=self.control)._repr_html_()

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3f}".format)


@dataclass(frozen=True, repr=False)
class Use:
    study: Study
    exams: Mapping[str, Exam]
    finish: Callable[[Evidence], Classifier] = lambda evidence: evidence.model(STUDENT)
    """Any last step after training, given the study of the trained student."""

    @property
    def recipe(self) -> Recipe:
        return self.study.recipe

    def distill(self, **changes: object) -> Run:
        """Train `recipe`, with any of its settings changed."""
        return self.study.distill(self.recipe.but(**changes))

    def student(self, run: Run) -> Model:
        """The run's student as it is judged, and so the one to ship."""
        return self._finished(run).model

    def _finished(self, outcome: Outcome) -> Classifier:
        return self.finish(self.study.with_student(outcome.student).evidence)

    def judge(self, run: Run, against: Run | None = None) -> Judgement:
        """The run beside its control, or beside the student of another run."""
        evidence, record = self.study.evidence, run.folder.record()
        began = (record.data_digest, record.models[STUDENT])
        if began != (evidence.data.digest, evidence.model(STUDENT).training_identity):
            raise WorkbenchError(
                f"The run {run.path.name} began with other images, labels or weights; judge it "
                "with the use that made it."
            )
        arms = {
            "teacher": evidence.model(run.recipe.teachers[0]),
            "start": self.finish(evidence),
            "control": self._finished(against or run.control),
            "student": self._finished(run),
        }
        rows = {}
        for name, exam in self.exams.items():
            if exam.samples:
                hits = {arm: exam.hits(evidence, classifier) for arm, classifier in arms.items()}
                gain = paired_difference(hits["student"], hits["control"])
                rows[name] = {"images": len(exam.samples)} | {arm: hits[arm].mean() for arm in arms}
                rows[name] |= {"gain": gain.value, "low": gain.low, "high": gain.high}
        table = pd.DataFrame.from_dict(rows, orient="index")
        split = "test images" if evidence.data.test else "validation (used for tuning)"
        return Judgement(
            table.rename_axis(f"on {split}"),
            "the other run" if against else "control (labels only)",
        )

    def __repr__(self) -> str:
        return f"{self.study!r}\n{self.recipe!r}"


def on_all_classes(study: Study) -> Use:
    """With the suggested recipe, and plain accuracy as the one exam."""
    return Use(study.with_recipe(study.recipe), {"all classes": Exam(study.data.held_out)})


def recast(study: Study, data: Data, teachers: Mapping[str, Model], student: Model) -> Study:
    """Other images and models, with the study's seed, sample size and folder of runs."""
    seed, size = study.evidence.seed, study.evidence.sample_size
    return Study(data, teachers, student, seed=seed, sample_size=size, runs=study.runs)
