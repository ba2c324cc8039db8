"""Are validation images in training too? Then the score flatters the student."""

from dataclasses import replace
from functools import partial

import numpy as np

from workbench.data.copies import families
from workbench.data.decoding import SKETCH_SIDE
from workbench.data.samples import Sample
from workbench.diagnose import experiments
from workbench.diagnose.finding import Exhibit, Finding, FixTest, grounds
from workbench.diagnose.patient import Patient
from workbench.formulas.intervals import difference, proportion
from workbench.names import STUDENT

SOME, MANY = 0.02, 0.1


def check(patient: Patient) -> Finding | None:
    patient.require_training()
    train, val = patient.evidence.data.train, patient.evidence.samples
    family = families([*train, *val, *map(_mirrored, val)], by_group=True)
    original = dict(zip(family[: len(train)].tolist(), train, strict=True))
    twins = [
        original.get(plain) or original.get(mirrored)
        for plain, mirrored in family[len(train) :].reshape(2, -1).T.tolist()
    ]
    leaked = np.array([twin is not None for twin in twins])
    if leaked.mean() < SOME:
        return None
    correct = patient.evidence.correct(STUDENT)
    shares = {
        "validation images that leak": proportion(leaked),
        "student on those": proportion(correct[leaked]),
    }
    if not leaked.all():
        shares["student on the others"] = proportion(correct[~leaked])
    kin = "a copy, or an image of their group," if any(one.group for one in val) else "a copy"
    return Finding(
        cause="leakage",
        severity="serious" if leaked.mean() >= MANY else "moderate",
        summary=(
            f"{leaked.sum():,} of the {len(val):,} validation images have {kin} in training, so "
            "every score here may be too high."
        ),
        evidence=grounds(
            shares,
            exhibits=[
                Exhibit(sample, f"like {twin.name}")
                for sample, twin in zip(val, twins, strict=True)
                if twin
            ],
        ),
        remedy="Take them out of validation. Split before augmenting, and by patient or source.",
        needs="validation images that are not in training." if leaked.all() else None,
        experiment=partial(_rescore, correct, leaked),
    )


def _mirrored(sample: Sample) -> Sample:
    pixels = np.frombuffer(sample.sketch, np.uint8).reshape(-1, SKETCH_SIDE, 3)
    return replace(sample, sketch=pixels[:, ::-1].tobytes(), digest=f"mirrored-{sample.digest}")


def _rescore(correct: np.ndarray, leaked: np.ndarray) -> FixTest:
    if leaked.all():
        return experiments.untestable("validation images that are not in training.")
    flattery = difference(correct[leaked], correct[~leaked])
    summary = (
        f"Without the leaked images the student scores {correct[~leaked].mean():.1%}, not "
        f"{correct.mean():.1%}. On them it does {experiments.in_points(flattery)} better."
    )
    return FixTest(experiments.verdict_on(flattery), summary)
