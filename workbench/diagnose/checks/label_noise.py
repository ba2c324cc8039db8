"""Are labels wrong? A sound teacher seldom errs where it is surest, unless the label does."""

from dataclasses import replace
from functools import partial

import numpy as np

from workbench.diagnose import experiments
from workbench.diagnose.finding import Finding, FixTest, LackingError, grounds
from workbench.diagnose.patient import Answers, Patient
from workbench.formulas.intervals import Estimate, difference, proportion
from workbench.names import STUDENT

SUREST = 0.4
NOISY = 0.04
"""The share of contradicted labels that the interval must exceed."""


def check(patient: Patient) -> Finding | None:
    teacher, student = patient.val[patient.teacher], patient.val[STUDENT]
    sure = _surest(teacher)
    in_validation = ~teacher.correct[sure]
    is_val_noisy = _is_at_random(teacher, student, sure)
    shares: dict[str, Estimate] = {}
    is_train_noisy = False
    if patient.has_training:
        training = patient.teacher_in_training
        in_training = ~training.correct[_surest(training)]
        shares["training labels that a sure teacher contradicts"] = proportion(in_training)
        excess = difference(in_training, in_validation)
        is_val_noisy &= excess.high > 0  # else the teacher is simply worse on validation
        is_train_noisy = (excess.low > 0 or is_val_noisy) and proportion(in_training).low > NOISY
    if not (is_train_noisy or is_val_noisy):
        return None
    shares["validation labels that a sure teacher contradicts"] = proportion(in_validation)
    share = proportion(in_training if is_train_noisy else in_validation)
    where = " and ".join(["training"] * is_train_noisy + ["validation"] * bool(is_val_noisy))
    needs = "someone to look at the contradicted validation labels, and correct them."
    return Finding(
        cause="label-noise",
        severity="serious" if share.low > 2 * NOISY else "moderate",
        summary=(
            f"About {share.value:.0%} of the {where} labels seem wrong: the teacher contradicts "
            "that many even on the images that it is surest of."
        ),
        evidence=grounds(shares, exhibits=patient.worst(training if is_train_noisy else teacher)),
        remedy=(
            "Correct the labels that the teacher contradicts, or leave them out and let its soft "
            "labels teach those images."
        ),
        needs=needs if is_val_noisy else None,
        experiment=partial(_without_suspects, patient, None if is_train_noisy else needs),
    )


def _is_at_random(teacher: Answers, student: Answers, sure: np.ndarray) -> bool:
    """A teacher's own errors thin out as it gets surer, the student needn't share them, and the
    label is mostly its second guess. Wrong labels show none of that."""
    contradicted = ~teacher.correct[sure]
    seconded = contradicted & (student.predicted == teacher.predicted)[sure]
    if not (proportion(seconded).low > NOISY and contradicted.mean() < 0.5):
        return False
    wrong = teacher[sure[contradicted]]
    is_second = np.argsort(wrong.logits, 1)[:, -2] == wrong.labels
    return bool(
        contradicted.mean() > 0.4 * (~teacher.correct).mean()
        and teacher[sure].soft().max(1).mean() > 0.9 - contradicted.mean()  # it does claim to know
        and seconded.sum() > 0.6 * contradicted.sum()
        and is_second.mean() < 1 / (teacher.logits.shape[1] - 1) + 0.25
    )


def _surest(answers: Answers) -> np.ndarray:
    return np.argsort(-answers.margins, kind="stable")[: max(1, round(SUREST * len(answers)))]


def _without_suspects(patient: Patient, lacking: str | None) -> FixTest:
    """Both sides learn from the labels alone, since soft labels would hide the difference."""
    if lacking:
        raise LackingError(lacking.rstrip("."))
    data = patient.evidence.data
    labelled = [sample for sample in data.train if sample.label is not None]
    answers = patient.answers(patient.models[patient.teacher], labelled)
    trusted = answers.on_label > 0.2 * answers.soft().max(1)
    suspects = {id(one) for one, is_kept in zip(labelled, trusted, strict=True) if not is_kept}
    train = tuple(replace(one, label=None) if id(one) in suspects else one for one in data.train)
    recipe = experiments.suggested(patient, "soft-labels").but(soft_weight=0, task_weight=1)
    cleaned = experiments.trained(patient, recipe, replace(data, train=train))
    sides = (f"Trained without {(~trusted).sum():,} suspect labels", "with them")
    return experiments.between(cleaned, experiments.trained(patient, recipe), sides)
