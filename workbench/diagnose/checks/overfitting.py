"""Is the student far better on its training images than on others?"""

from functools import partial

from workbench.diagnose import experiments
from workbench.diagnose.finding import Finding, FixTest, grounds, severity_of_remainder
from workbench.diagnose.patient import Patient
from workbench.distill.recipe import Recipe
from workbench.formulas.intervals import difference, proportion
from workbench.names import STUDENT

FEWEST_STEPS = 150


def check(patient: Patient) -> Finding | None:
    training, validation = patient.student_in_training, patient.val[STUDENT]
    drop = difference(training.correct, validation.correct)
    cost = patient.within_gap(patient.gap - patient.gap_in_training)
    if not (severity := severity_of_remainder(cost)):
        return None
    train = patient.evidence.data.train
    count = sum(sample.label is not None for sample in train)
    usual = experiments.suggested(patient)
    epochs = max(usual.epochs, min(50, FEWEST_STEPS * usual.batch_size // len(train)))
    recipe = usual.but(epochs=epochs, smallest_crop=0.5, weight_decay=0.05)
    return Finding(
        cause="overfitting",
        severity=severity,
        summary=(
            f"The student has learnt its {count:,} training images and not the classes: it gets "
            f"{training.correct.mean():.0%} of them right, and {validation.correct.mean():.0%} of "
            "new ones."
        ),
        evidence=grounds(
            {
                "student on its training images": proportion(training.correct),
                "student on validation": proportion(validation.correct),
                "teacher on validation": proportion(patient.val[patient.teacher].correct),
            },
            {"lost from training to validation": drop},
            exhibits=patient.missed(),
        ),
        remedy="Distil it on stronger crops, so that the teacher labels views it has not seen.",
        needs=(
            f"for most of the gap, several times its {count:,} images. They need no labels: give "
            "them to load_data as unlabelled=."
        ),
        cost=cost,
        recipe=recipe,
        experiment=partial(_test, patient, recipe),
    )


def _test(patient: Patient, recipe: Recipe) -> FixTest:
    run = experiments.trained(patient, recipe)
    return experiments.between(run, "start", ("Distilled on stronger crops", "before"))
