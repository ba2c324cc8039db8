"""Are the teacher's logits far larger or smaller than its accuracy warrants?"""

from functools import partial

from workbench.diagnose import experiments
from workbench.diagnose.checks.no_dark_knowledge import USUAL_TEMPERATURE
from workbench.diagnose.finding import Finding, grounds
from workbench.diagnose.patient import Patient
from workbench.formulas.intervals import proportion, resampled
from workbench.names import STUDENT

OFF, FAR_OFF = 2.5, 6.0


def check(patient: Patient) -> Finding | None:
    teacher, student = (
        patient.val[name][: patient.evidence.sample_size] for name in (patient.teacher, STUDENT)
    )
    accuracy = proportion(teacher.correct)
    spreads = [resampled(one.logits.std(1)) for one in (teacher, student)]
    if accuracy.low < 1.5 / len(patient.evidence.classes) or not spreads[1].value:
        return None  # at chance, no scale is the right one
    ratio, wanted = spreads[0].value / spreads[1].value, teacher.temperature
    # It must be off against both the labels and the student, whose own scale may be the odd one.
    factor = max(min(wanted, 1.5 * ratio), min(1 / wanted, 1.5 / ratio))
    if factor < OFF:
        return None
    usual = experiments.suggested(patient, "soft-labels").but(temperature=USUAL_TEMPERATURE)
    recipe = usual.but(standardise=True, temperature=1.0)
    size = f"{wanted:.1f} times too large" if wanted > 1 else f"{1 / wanted:.1f} times too small"
    return Finding(
        cause="logit-scale",
        severity="serious" if factor > FAR_OFF else "moderate",
        summary=(
            f"The teacher's logits are {size} for its accuracy, so at any one temperature the "
            "student spends itself on matching their size and not their order."
        ),
        evidence=grounds(
            {"teacher's accuracy": accuracy, "teacher's purity": resampled(teacher.soft().max(1))},
            numbers={
                "spread of the teacher's logits": spreads[0],
                "spread of the student's logits": spreads[1],
                "temperature that calibrates the teacher": wanted,
            },
            exhibits=patient.worst(teacher),
        ),
        remedy=(
            "Standardise both models' logits, with standardise=True. Check too that the teacher's "
            "forward applies no scale or activation at its end."
        ),
        recipe=recipe,
        experiment=partial(experiments.beside_recipe, patient, recipe, usual),
    )
