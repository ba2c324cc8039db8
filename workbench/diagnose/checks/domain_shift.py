"""Do the images that the student is judged on look unlike those that it learnt from?"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from workbench.data.samples import Sample
from workbench.diagnose import experiments
from workbench.diagnose.finding import Finding, FixTest, LackingError, grounds, severity_of
from workbench.diagnose.patient import FEWEST_IMAGES, Answers, Patient
from workbench.formulas.intervals import difference, proportion
from workbench.formulas.probes import cross_validated
from workbench.measure.appearance import TRAITS
from workbench.measure.surgery import batch_norms, with_fresh_statistics
from workbench.names import STUDENT

DISTINCT = 0.6
"""Two sets differ if an image's look tells surely more often than this which it is from."""


def check(patient: Patient) -> Finding | None:
    student, validation = patient.models[STUDENT], patient.val[STUDENT]
    size = patient.evidence.sample_size // 2
    contrasts = [
        ("validation", validation, name, patient.answers(student, _spread(part, size)))
        for name, part in patient.evidence.data.domains.items()
    ]
    if patient.has_training or not contrasts:
        contrasts.append(("training", patient.student_in_training, "validation", validation))
    found = [finding for one in contrasts if (finding := _compare(patient, *one))]
    return max(found, key=lambda one: one.cost.value if one.cost else 0, default=None)


def _spread(samples: Sequence[Sample], count: int) -> list[Sample]:
    """Stored reports hold figures from this very sample."""
    return sorted(samples, key=lambda sample: sample.digest)[:count]


def _compare(
    patient: Patient, source: str, home: Answers, target: str, away: Answers
) -> Finding | None:
    drop = difference(home.correct, away.correct)
    if not (severity := severity_of(drop)):
        return None
    labels, here, there = patient.matched_looks(home, away)
    if len(labels) < FEWEST_IMAGES:
        return None
    sides = np.repeat([0, 1], len(labels))
    told = proportion(cross_validated(np.concatenate([here, there]), sides) == sides)
    if told.low < DISTINCT:
        return None
    moved = (there.mean(0) - here.mean(0)) / (here.std(0) + there.std(0) + 1e-6)
    trait = max(TRAITS, key=lambda name: abs(moved[TRAITS[name]]))
    change = moved[TRAITS[trait]]
    how = f", with {'more' if change > 0 else 'less'} {trait}" if abs(change) > 0.25 else ""
    needs = (
        f"a few hundred images like those of {target}, given to load_data as unlabelled= or "
        "added to training."
    )
    return Finding(
        cause="domain-shift",
        severity=severity,
        summary=(
            f"The {target} images look unlike the {source} images{how}, and the student falls "
            f"from {home.correct.mean():.0%} to {away.correct.mean():.0%} on them."
        ),
        evidence=grounds(
            {
                f"student on {source}": proportion(home.correct),
                f"student on {target}": proportion(away.correct),
                "told apart by look alone (chance is 50%)": told,
            },
            {f"lost from {source} to {target}": drop},
            exhibits=patient.worst(away),
        ),
        remedy=(
            "Train on images of the new kind, or augment to resemble them. Estimating batch norm's "
            "statistics on them often recovers a part, and is what the test tries."
        ),
        needs=needs,
        cost=drop,
        is_on_validation=source == "training",
        experiment=partial(_adapt, patient, away, target, needs),
    )


def _adapt(patient: Patient, away: Answers, target: str, needs: str) -> FixTest:
    student = patient.models[STUDENT]
    if not batch_norms(student.network):
        raise LackingError(needs.rstrip("."))
    count = min(128, len(away) // 3)
    adapted = with_fresh_statistics(patient.evidence, student, away.samples[:count])
    return experiments.on_a_copy(patient, adapted, (away.samples[count:], f"other {target} images"))
