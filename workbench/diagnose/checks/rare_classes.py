"""Does the student neglect the classes that it saw little of? Undo their prior, and see."""

from functools import partial

import numpy as np

from workbench.diagnose import experiments
from workbench.diagnose.finding import Finding, FixTest, LackingError, grounds, severity_of
from workbench.diagnose.patient import FEWEST_IMAGES, Patient
from workbench.errors import listing
from workbench.formulas.intervals import Estimate, paired_difference, proportion
from workbench.measure.surgery import with_offsets
from workbench.names import STUDENT

RARE = 0.25
"""A class is rare with under this share of the images that a typical image's class has."""


def check(patient: Patient) -> Finding | None:
    patient.require_training()
    data, student = patient.evidence.data, patient.val[STUDENT]
    labels = data.label_indices(data.train)
    counts = np.bincount(labels[labels >= 0], minlength=len(data.classes))
    typical = int(np.median(counts[labels[labels >= 0]]))
    rare = np.flatnonzero(counts < RARE * typical)
    rare = rare[np.isin(rare, student.labels)]
    if not len(rare):
        return None
    names = listing(data.classes[one] for one in rare[np.argsort(counts[rare], kind="stable")])
    of_rare = np.isin(student.labels, rare)
    if of_rare.sum() < FEWEST_IMAGES // 2:
        raise LackingError(f"{FEWEST_IMAGES // 2} or more validation images of {names}")
    offsets = -np.log(counts.clip(1) / typical)
    adjusted = (student.logits + offsets).argmax(1) == student.labels
    teacher = patient.val[patient.teacher].correct
    behind = paired_difference(teacher[of_rare], student.correct[of_rare])
    regained = paired_difference(adjusted[of_rare], student.correct[of_rare])
    elsewhere = (
        teacher[~of_rare].mean() - student.correct[~of_rare].mean() if (~of_rare).any() else 0
    )
    lag = max(0.0, float(elsewhere))
    excess = Estimate(behind.value - lag, behind.low - lag, behind.high - lag)
    harm = max(excess, regained, key=lambda one: one.low)
    if not (severity := severity_of(harm)):
        return None
    share = float(of_rare.mean())
    return Finding(
        cause="rare-classes",
        severity=severity,
        summary=(
            f"The student neglects {names}, with {counts[rare].mean():,.0f} training images each "
            f"where others have {typical:,}: it finds {student.correct[of_rare].mean():.0%} of "
            f"them, and the teacher {teacher[of_rare].mean():.0%}."
        ),
        evidence=grounds(
            {
                "student's recall of the rare classes": proportion(student.correct[of_rare]),
                "the same, with the prior undone": proportion(adjusted[of_rare]),
                "teacher's recall of them": proportion(teacher[of_rare]),
            },
            {
                "accuracy recovered by undoing the prior": paired_difference(
                    adjusted, student.correct
                )
            },
            exhibits=patient.worst(student, of_rare),
        ),
        remedy=(
            "Take the logarithm of each class's training count off its logit, as in the head's "
            "bias. Or sample the classes evenly in training."
        ),
        needs=f"for the rest, about {typical:,} training images of each of {names}.",
        cost=Estimate(share * harm.value, share * harm.low, share * harm.high),
        experiment=partial(_test, patient, offsets),
    )


def _test(patient: Patient, offsets: np.ndarray) -> FixTest:
    """On as many images of each class, since plain accuracy would reward the neglect."""
    samples, kind = experiments.held_out(patient.evidence.data)
    labels = patient.evidence.data.label_indices(samples)
    counts = np.bincount(labels)
    most = max(FEWEST_IMAGES, counts[counts > 0].min())
    even = [
        samples[row] for one in np.unique(labels) for row in np.flatnonzero(labels == one)[:most]
    ]
    with patient.evidence.lock:
        fixed = with_offsets(patient.models[STUDENT], offsets)
    if fixed is None:
        raise LackingError("a student that ends in a linear layer with a bias")
    return experiments.on_a_copy(patient, fixed, (even, f"{kind}, at most {most:,} of a class"))
