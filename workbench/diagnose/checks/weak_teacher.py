"""Has the teacher anything to teach? Compare it with the student, the others, and the task."""

from functools import partial

from workbench.diagnose import experiments
from workbench.diagnose.finding import Finding, Severity, grounds, severity_of
from workbench.diagnose.patient import Patient
from workbench.formulas.intervals import paired_difference, proportion, resampled
from workbench.names import STUDENT

LOW_PURITY = 0.75


def check(patient: Patient) -> Finding | None:
    teacher = patient.val[patient.teacher]
    accuracy, purity = proportion(teacher.correct), resampled(teacher.soft().max(1))
    others = [name for name in patient.val if name != patient.teacher]
    best = max(others, key=lambda name: patient.val[name].correct.mean())
    lead = paired_difference(patient.val[best].correct, teacher.correct)
    is_beaten = severity_of(lead) is not None and lead.value >= 0.05
    if not (is_beaten or accuracy.high < 1 - patient.tolerable_error):
        return None
    severity: Severity = "serious" if is_beaten and severity_of(lead) == "serious" else "moderate"
    if accuracy.high < 1 - 2 * patient.tolerable_error:
        severity = "serious"
    elif patient.gap.value > 1 - accuracy.value:
        severity = "note"  # the student has far to go before the teacher holds it back
    rival = "the student" if best == STUDENT else f"the teacher {best}"
    versus = f", less than {rival}" if is_beaten else ", which caps what the student can learn"
    unsure = f" Its purity is only {purity.value:.2f}." if purity.high < LOW_PURITY else ""
    has_better = is_beaten and best != STUDENT
    needs = (
        f"a teacher that is fine-tuned on these classes and gets well over "
        f"{patient.val[best].correct.mean() if is_beaten else accuracy.value:.0%} right."
    )
    usual = experiments.suggested(patient, "soft-labels")
    recipe = usual.but(teachers=[best]) if has_better else usual.but(soft_weight=0, task_weight=1)
    return Finding(
        cause="weak-teacher",
        severity=severity,
        summary=f"The teacher gets only {accuracy.value:.0%} right{versus}.{unsure}",
        evidence=grounds(
            {
                "teacher's accuracy": accuracy,
                "teacher's purity": purity,
                f"accuracy of {rival}": proportion(patient.val[best].correct),
            },
            exhibits=patient.worst(teacher),
        ),
        remedy=(
            f"Distil from {best} instead."
            if has_better
            else "Find a better teacher. Until then, give the true labels the weight."
        ),
        needs=None if has_better else needs,
        recipe=recipe,
        experiment=partial(experiments.beside_recipe, patient, recipe, usual),
    )
