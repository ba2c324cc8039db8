"""What a check examines: one teacher and the student, with the faults found so far repaired."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch

from workbench.data.samples import Sample
from workbench.diagnose.finding import (
    MOST_IMAGES,
    Exhibit,
    Grounds,
    LackingError,
    Severity,
    grounds,
    severity_of_remainder,
)
from workbench.diagnose.log import Log
from workbench.formulas.calibration import calibrating_temperature
from workbench.formulas.distributions import log_soft_labels
from workbench.formulas.intervals import Estimate, paired_difference, proportion
from workbench.measure.appearance import appearance
from workbench.measure.evidence import Evidence
from workbench.measure.vitals import Vitals, vitals
from workbench.models.classifier import Classifier
from workbench.names import STUDENT

FEWEST_IMAGES = 16
SCREENING_IMAGES = 48
LOOKED_AT = 256


@dataclass(frozen=True)
class Answers:
    """One model's logits on some labelled images."""

    samples: Sequence[Sample]
    labels: np.ndarray
    logits: np.ndarray
    name: str = STUDENT

    def __getitem__(self, rows: slice | np.ndarray) -> "Answers":
        places = np.arange(len(self.labels))[rows]
        samples = [self.samples[one] for one in places]
        return Answers(samples, self.labels[rows], self.logits[rows], self.name)

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.logits.argmax(1)

    @property
    def correct(self) -> np.ndarray:
        return self.predicted == self.labels

    def soft(self, temperature: float = 1.0) -> np.ndarray:
        return log_soft_labels(torch.from_numpy(self.logits), temperature).exp().numpy()

    @cached_property
    def on_label(self) -> np.ndarray:
        """The probability of each image's label."""
        return self.soft()[np.arange(len(self)), self.labels]

    @cached_property
    def margins(self) -> np.ndarray:
        """The first guess's logit less the second's, an order that holds where p rounds to 1."""
        return np.ptp(np.partition(self.logits, -2)[:, -2:], axis=1)

    @cached_property
    def temperature(self) -> float:
        """The one that makes it as sure as it is right."""
        return calibrating_temperature(self.logits, self.labels)


@dataclass(frozen=True)
class Patient:
    evidence: Evidence
    teacher: str
    runs: Path
    history: Log | None
    models: dict[str, Classifier]
    val: dict[str, Answers]
    """In the study's seeded order; after a repair, on the first `sample_size` images alone."""

    @classmethod
    def of(cls, evidence: Evidence, teacher: str, runs: Path, history: Log | None) -> Self:
        evidence.surveys(*evidence.models)
        val = {
            name: Answers(evidence.samples, evidence.labels, evidence.logits(name), name)[
                evidence.order
            ]
            for name in evidence.models
        }
        return cls(evidence, teacher, runs, history, dict(evidence.models), val)

    def repaired(self, classifier: Classifier) -> Self:
        answers = self.on_validation(classifier)
        val = {name: one[: len(answers)] for name, one in self.val.items()}
        return replace(
            self,
            models=self.models | {classifier.name: classifier},
            val=val | {classifier.name: answers},
        )

    def answers(self, classifier: Classifier, samples: Sequence[Sample]) -> Answers:
        logits = self.evidence.logits_on(classifier, samples)
        return Answers(samples, self.evidence.data.label_indices(samples), logits, classifier.name)

    def on_validation(self, classifier: Classifier) -> Answers:
        return self.answers(classifier, self.val[STUDENT].samples[: self.evidence.sample_size])

    def recovery(self, fixed: Classifier, how: str) -> tuple[Estimate, Grounds]:
        """What an altered copy gains on validation, and the evidence of that."""
        after = self.on_validation(fixed)
        before = self.val[fixed.name][: len(after)]
        gain = paired_difference(after.correct, before.correct)
        shares = {
            "accuracy as it is": proportion(before.correct),
            f"accuracy with {how}": proportion(after.correct),
        }
        return gain, grounds(
            shares, {"recovered": gain}, exhibits=self.worst(before, after.correct)
        )

    @property
    def gap(self) -> Estimate:
        return paired_difference(self.val[self.teacher].correct, self.val[STUDENT].correct)

    @cached_property
    def gap_in_training(self) -> Estimate:
        theirs = self.teacher_in_training
        return paired_difference(theirs.correct, self.student_in_training[: len(theirs)].correct)

    def within_gap(self, cost: Estimate) -> Estimate:
        return min(cost, self.gap, key=lambda one: one.value)

    @property
    def tolerable_error(self) -> float:
        """Of a sound teacher: a quarter with ten classes, and more with more."""
        return 0.15 + 0.1 * math.log10(len(self.evidence.classes))

    @property
    def severity_of_habit(self) -> Severity:
        """Of a fault in how the student was trained, by how far it now trails."""
        return severity_of_remainder(self.gap) or "moderate"

    @property
    def has_training(self) -> bool:
        return len(self.evidence.training_sample) >= FEWEST_IMAGES

    def require_training(self) -> None:
        if not self.has_training:
            raise LackingError(
                f"{FEWEST_IMAGES} or more of the labelled images that the student was trained on, "
                'as in wb.load_data({"train": …, "val": …})'
            )

    def training(self, most: int) -> Sequence[Sample]:
        """So many at most, and never far more than validation, whose cost they are held to."""
        self.require_training()
        return self.evidence.training_sample[: min(most, max(64, len(self.evidence.samples)))]

    @property
    def practice(self) -> Sequence[Sample]:
        """Images to prepare an intervention on; in training, so that validation can judge."""
        return self.evidence.training_sample if self.has_training else self.val[STUDENT].samples

    @property
    def screening(self) -> Sequence[Sample]:
        return self.practice[:SCREENING_IMAGES]

    @cached_property
    def teacher_in_training(self) -> Answers:
        samples = self.training(self.evidence.sample_size // 2)
        return self.answers(self.models[self.teacher], samples)

    @cached_property
    def vitals(self) -> Vitals:
        """The student's, on training images or else on validation."""
        size = self.evidence.sample_size
        samples = (
            self.training(size) if self.has_training else self.val[STUDENT].samples[: size // 4]
        )
        return vitals(self.evidence, self.models[STUDENT], samples)

    @cached_property
    def student_in_training(self) -> Answers:
        samples = self.training(self.evidence.sample_size)
        return Answers(samples, self.evidence.data.label_indices(samples), self.vitals.logits)

    @property
    def lessons(self) -> Answers:
        """The teacher where it teaches: on training images, if there are any."""
        size = self.evidence.sample_size
        return self.teacher_in_training if self.has_training else self.val[self.teacher][:size]

    def looks(self, answers: Answers) -> np.ndarray:
        """The colour, contrast and sharpness of the first so many of these images."""
        return appearance(self.evidence, self.models[STUDENT], answers.samples[:LOOKED_AT])

    def matched_looks(self, home: Answers, away: Answers) -> tuple[np.ndarray, ...]:
        """The labels and both looks of pairs of one class, lest another mix pass for a change."""
        waiting: dict[int, list[int]] = {}
        for row, label in enumerate(away.labels[:LOOKED_AT]):
            waiting.setdefault(label, []).append(row)
        labels = home.labels[:LOOKED_AT]
        pairs = [(row, waiting[one].pop(0)) for row, one in enumerate(labels) if waiting.get(one)]
        ours, theirs = np.array(pairs, int).reshape(-1, 2).T
        return labels[ours], self.looks(home)[ours], self.looks(away)[theirs]

    def log(self) -> Log:
        if self.history is None:
            raise LackingError("the student's history: a run or a CSV log, given as history=")
        return self.history

    def called(self, name: str) -> str:
        """For the start of a sentence."""
        return "The student" if name == STUDENT else "The teacher"

    def worst(self, answers: Answers, among: np.ndarray | bool = True) -> list[Exhibit]:
        """Its surest mistakes."""
        wrong = np.flatnonzero(~answers.correct & among)
        role, classes = STUDENT if answers.name == STUDENT else "teacher", self.evidence.classes
        return [
            Exhibit(answers.samples[row], f"{role}: {classes[answers.predicted[row]]}")
            for row in wrong[np.argsort(-answers.margins[wrong], kind="stable")][:MOST_IMAGES]
        ]

    def missed(self) -> list[Exhibit]:
        """The student's surest mistakes among the images that the teacher gets right."""
        return self.worst(self.val[STUDENT], self.val[self.teacher].correct)
