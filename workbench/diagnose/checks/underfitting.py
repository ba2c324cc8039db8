"""Does the student fail even on its training images? Then it is too small, or undertrained."""

from dataclasses import replace
from functools import partial

import numpy as np

from workbench.diagnose import experiments
from workbench.diagnose.finding import Finding, FixTest, Verdict, grounds, severity_of_remainder
from workbench.diagnose.patient import Patient
from workbench.formulas.intervals import Estimate, paired_difference, proportion
from workbench.formulas.probes import cross_validated
from workbench.models.cost import parameter_count
from workbench.names import STUDENT

SMALL = 0.02
"""A student with under this share of the teacher's parameters is likelier too small."""
CLOSED = 1 / 3
"""A short run that closes this share of the gap shows that training was lacking."""


def check(patient: Patient) -> list[Finding]:
    """Both causes, the likelier first."""
    training, teacher = patient.student_in_training, patient.teacher_in_training
    cost = patient.within_gap(patient.gap_in_training)
    severity = severity_of_remainder(cost)
    if severity is None:
        return []
    ours, theirs = (parameter_count(patient.models[name]) for name in (STUDENT, patient.teacher))
    slack = _head_slack(patient)
    has_slack = slack is not None and slack.low > 0
    is_small = not has_slack and ours < SMALL * theirs
    evidence = grounds(
        {
            "teacher on the training images": proportion(teacher.correct),
            "student on the training images": proportion(training.correct),
            "student on validation": proportion(patient.val[STUDENT].correct),
        },
        {"recovered by refitting its head": slack} if slack else {},
        {"student's parameters": ours, "teacher's parameters": theirs},
        patient.worst(training),
    )
    fact = f"The student gets only {training.correct.mean():.0%} of its own training images right"
    lean = f"It has {ours:,} parameters to the teacher's {theirs:,}."
    if has_slack:
        lean = "A new head on its frozen features does better, so its training did not converge."
    elif slack:
        lean += " A new head on its frozen features doesn't help."
    doubt = "Only more training can tell too small from undertrained; the test is that short run."
    recipe = experiments.suggested(patient)
    undertrained = Finding(
        cause="undertrained",
        severity=severity,
        summary=f"{fact}, and may have stopped learning too soon. {lean} {doubt}",
        evidence=evidence,
        remedy="Train it for longer, and let the learning rate decay to its end.",
        cost=cost,
        rival="capacity",
        recipe=recipe,
        experiment=partial(_train_on, patient, cost, expects_gain=True),
    )
    capacity = replace(
        undertrained,
        cause="capacity",
        summary=f"{fact}, and may be too small for the task. {lean} {doubt}",
        remedy="Take the next larger student, or widen its narrowest and last layers.",
        needs=f"a student with two to four times its {ours:,} parameters, for study.with_student.",
        rival="undertrained",
        recipe=None,
        experiment=partial(_train_on, patient, cost, expects_gain=False),
    )
    first, second = (capacity, undertrained) if is_small else (undertrained, capacity)
    also = f"This fits the same evidence as {first.cause}, if less well. One run tests both."
    return [first, replace(second, severity="note", summary=also)]


def _head_slack(patient: Patient) -> Estimate | None:
    """What a head that is fitted to the frozen features gains, by cross-validation."""
    features, training = patient.vitals.features, patient.student_in_training
    if (
        features is None
        or len(training) < 8 * len(set(training.labels))
        or not features.std(0).any()
    ):
        return None
    centred = features - features.mean(0)
    directions = np.linalg.svd(centred, full_matrices=False)[2][: len(training) // 8]
    answers = cross_validated(centred @ directions.T, training.labels)
    return paired_difference(answers == training.labels, training.correct)


def _train_on(patient: Patient, cost: Estimate, expects_gain: bool) -> FixTest:
    run = experiments.trained(patient, experiments.suggested(patient))
    arm = "student" if run.accuracy >= run.control.accuracy else "control"
    result = experiments.between(run, "start", ("After a short run", "before"), arm)
    assert result.gain
    verdict: Verdict = "inconclusive"
    if result.gain.low > 0 and result.gain.value >= CLOSED * cost.value:
        verdict, meaning = "confirmed" if expects_gain else "not confirmed", "It had more to learn."
    elif result.gain.high < CLOSED * cost.value:
        verdict = "not confirmed" if expects_gain else "confirmed"
        meaning = "So much more training closes little of the gap; now try a larger student."
    else:
        meaning = "That doesn't tell too small from undertrained; try a longer run."
    return replace(result, verdict=verdict, summary=f"{result.summary} {meaning}")
