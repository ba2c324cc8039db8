"""Does the student go by a small mark, or by a picture's overall look?"""

from functools import partial

import numpy as np

from workbench.diagnose import experiments
from workbench.diagnose.finding import (
    Exhibit,
    Finding,
    Grounds,
    grounds,
    severity_of,
    severity_of_remainder,
)
from workbench.diagnose.patient import FEWEST_IMAGES, Answers, Patient
from workbench.formulas.intervals import Estimate, difference, paired_difference, proportion
from workbench.formulas.probes import cross_validated, linear_answers
from workbench.measure.transplants import answers_after, decisive_patches, patch_box
from workbench.names import STUDENT

DONORS = 64
BETRAYS = 0.2
"""A cue is suspect if it tells the class this much more often in training than in validation."""
DECIDES, HELPS = 0.7, 0.03
"""Without training images, a patch is if the answer follows it so often, and blanking so helps."""


def check(patient: Patient) -> Finding | None:
    validation = patient.val[STUDENT]
    seen = patient.student_in_training if patient.has_training else validation
    cost = difference(seen.correct, validation.correct) if patient.has_training else patient.gap
    # A cue that holds in validation too can't be told from a small object.
    if not (severity := severity_of(cost)) or patient.gap.value <= 0:
        return None
    found = _patch(patient, seen[:DONORS])
    if not found and patient.has_training:
        found = _look(patient, seen, validation)
    if not found:
        return None
    recipe = experiments.suggested(patient)
    return Finding(
        cause="shortcut",
        severity=severity,
        summary=found[0],
        evidence=found[1],
        remedy=(
            "Distil it with an attention hint, which draws it to where the teacher looks. Better "
            "still, remove the cue from the training images, or vary it at random."
        ),
        cost=cost,
        recipe=recipe,
        experiment=partial(experiments.beside_control, patient, recipe),
    )


def _patch(patient: Patient, donors: Answers) -> tuple[str, Grounds] | None:
    """Move the patch that each answer rests on to an image of another class, and blank it."""
    evidence, student, validation = patient.evidence, patient.models[STUDENT], patient.val[STUDENT]
    answers = _carried(patient, STUDENT, donors)
    ours, in_training = answers == donors.predicted, answers == donors.labels
    if ours.mean() < (BETRAYS if patient.has_training else DECIDES):
        return None
    shares, points, is_plain = {}, {}, True
    if patient.has_training:
        others = validation[:DONORS]
        in_validation = _carried(patient, STUDENT, others) == others.labels
        betrayal = difference(in_training, in_validation)
        # A cue that is random in validation is still right by chance.
        expected = in_training.mean() * (1 - 1 / len(evidence.classes))
        is_plain = betrayal.low > 0 and betrayal.value >= max(BETRAYS, 0.55 * expected)
        if not (is_plain or (betrayal.value >= BETRAYS / 2 and severity_of_remainder(patient.gap))):
            return None
        shares["patch tells the class in training"] = proportion(in_training)
        shares["patch tells the class in validation"] = proportion(in_validation)
    theirs = _carried(patient, patient.teacher, donors) == donors.predicted
    if not (is_plain and ours.mean() - theirs.mean() >= 0.25):
        # A milder shortcut shows in that only the student misses the patch when it is gone.
        lost = {
            name: _blanking(patient, name, seen[: len(donors)])
            for name, seen in ((STUDENT, donors), (patient.teacher, patient.lessons))
        }
        if lost[patient.teacher].value - lost[STUDENT].value < BETRAYS:
            return None
        points["blanking it in training"], points["the same for the teacher"] = lost.values()
    points["blanking it on validation"] = recovered = _blanking(patient, STUDENT, validation[:128])
    if not patient.has_training and recovered.value < HELPS:
        return None
    corners = decisive_patches(evidence, student, donors.samples)["corners"]
    summary = (
        "The student goes by a small patch that the teacher ignores. When that sixteenth of the "
        f"picture is moved to an image of another class, its answer follows {ours.mean():.0%} of "
        f"the time, and the teacher's {theirs.mean():.0%}."
    )
    return summary, grounds(
        {"student follows the patch": proportion(ours), "teacher follows it": proportion(theirs)}
        | shares,
        points,
        exhibits=[
            Exhibit(
                donors.samples[row],
                f"patch: {evidence.classes[donors.predicted[row]]}",
                patch_box(student, donors.samples[row], corners[row]),
            )
            for row in np.flatnonzero(ours & ~theirs).tolist()
        ],
    )


def _blanking(patient: Patient, name: str, answers: Answers) -> Estimate:
    """What the model gains when the student's patch is blanked."""
    model, student = patient.models[name], patient.models[STUDENT]
    blanked = answers_after(patient.evidence, model, student, answers.samples)
    return paired_difference(blanked == answers.labels, answers.correct)


def _carried(patient: Patient, name: str, donors: Answers) -> np.ndarray:
    """The model's answer with each donor's patch on an image that the student calls otherwise."""
    answers = donors.predicted
    if np.bincount(answers).max() > 0.9 * len(answers):
        return np.full(len(answers), -1)  # a student with one answer follows nothing
    draw = np.random.default_rng(0)
    hosts = np.array([draw.choice(np.flatnonzero(answers != answer)) for answer in answers])
    model, student = patient.models[name], patient.models[STUDENT]
    return answers_after(patient.evidence, model, student, donors.samples, hosts)


def _look(patient: Patient, training: Answers, validation: Answers) -> tuple[str, Grounds] | None:
    """Fit a rule on colour, contrast and sharpness alone, and see who repeats its mistakes."""
    labels, *looks = patient.matched_looks(training, validation)
    if len(labels) < 2 * FEWEST_IMAGES:
        return None
    in_training, in_validation = (cross_validated(one, labels) == labels for one in looks)
    betrayal = difference(in_training, in_validation)
    if betrayal.low < BETRAYS / 2 or betrayal.value < BETRAYS:
        return None
    guessed = linear_answers(looks[0], labels, patient.looks(validation))
    validation = validation[: len(guessed)]
    misled = guessed != validation.labels
    ours, theirs = (
        patient.val[name].predicted[: len(guessed)] == guessed
        for name in (STUDENT, patient.teacher)
    )
    if not misled.any() or paired_difference(ours[misled], theirs[misled]).low <= 0:
        return None
    summary = (
        "The student goes by the overall look, such as a colour cast, which gives the class away "
        f"in {in_training.mean():.0%} of training images but only {in_validation.mean():.0%} of "
        "validation."
    )
    shares = {
        "student follows a misleading look": proportion(ours[misled]),
        "teacher follows it": proportion(theirs[misled]),
        "look tells the class in training": proportion(in_training),
        "look tells the class in validation": proportion(in_validation),
    }
    return summary, grounds(shares, exhibits=patient.worst(validation, ours & ~theirs))
