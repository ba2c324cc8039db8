"""Reverse distillation: the student teaches its teacher, on the slice where it is the better."""

import numpy as np

from workbench.errors import WorkbenchError
from workbench.formulas.intervals import paired_difference
from workbench.measure.evidence import Evidence
from workbench.names import STUDENT
from workbench.study import Study
from workbench.uses.use import Exam, Use, recast

SPECIALIST, FORMER_SELF = "specialist", "former self"


def reverse(study: Study, teacher: str | None = None) -> Use:
    """In the use's study the teacher is the one that learns; off the slice, from its former self.

    The slice is the images on which the student answers one of some classes, so it needs no labels.
    """
    evidence, name = study.evidence, study.evidence.teacher(teacher)
    specialty = stronger_classes(evidence, name)
    if not specialty:
        raise WorkbenchError(
            f"There is no class on which the student's answers clearly beat {name}'s on "
            "validation, so it has nothing to teach; choose another teacher."
        )
    learner, specialist = evidence.model(name).model, evidence.model(STUDENT)
    teachers = {SPECIALIST: specialist.model, FORMER_SELF: learner}
    turned = recast(study, study.data, teachers, learner)
    recipe = turned.suggested_recipe(FORMER_SELF, "soft-labels").but(
        teachers=list(teachers), specialty=specialty
    )
    samples = study.data.held_out
    answers = [evidence.classes[one] for one in evidence.logits_on(specialist, samples).argmax(1)]
    inside = np.isin(answers, specialty)
    exams = {
        "the slice": Exam([samples[row] for row in np.flatnonzero(inside)]),
        "the rest": Exam([samples[row] for row in np.flatnonzero(~inside)]),
        "all images": Exam(samples),
    }
    return Use(turned.with_recipe(recipe), exams)


def stronger_classes(evidence: Evidence, teacher: str) -> list[str]:
    """Where the student answers one of these, its lead on validation has an interval above 0."""
    evidence.surveys(teacher, STUDENT)
    answers, ours, theirs = evidence.predicted(STUDENT), *map(evidence.correct, (STUDENT, teacher))
    return [
        evidence.classes[answer]
        for answer in np.unique(answers)
        if paired_difference(ours[answers == answer], theirs[answers == answer]).low > 0
    ]
