"""Are held-out images in training too? Then the score flatters the student."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from workbench.data.copies import families
from workbench.data.decoding import SKETCH_SIDE
from workbench.data.samples import Sample
from workbench.diagnose import experiments
from workbench.diagnose.finding import Exhibit, Finding, FixTest, LackingError, grounds
from workbench.diagnose.patient import Patient
from workbench.formulas.intervals import difference, proportion
from workbench.names import STUDENT

SOME, MANY = 0.02, 0.1


def check(patient: Patient) -> Finding | None:
    patient.require_training()
    data = patient.evidence.data
    splits = {"validation": data.val, "test": data.test}
    twins = _twins(data.train, data.val + data.test)
    by_split = {"validation": twins[: len(data.val)], "test": twins[len(data.val) :]}
    leaks = {name: np.array([bool(one) for one in part]) for name, part in by_split.items() if part}
    name = max(leaks, key=lambda one: leaks[one].mean())
    samples, leaked = splits[name], leaks[name]
    if leaked.mean() < SOME:
        return None
    correct = (
        patient.evidence.correct(STUDENT)
        if name == "validation"
        else patient.answers(patient.models[STUDENT], samples).correct
    )
    shares = {
        f"{name} images that leak": proportion(leaked),
        "student on those": proportion(correct[leaked]),
    }
    if not leaked.all():
        shares["student on the others"] = proportion(correct[~leaked])
    kin = "a copy, or an image of their group," if any(one.group for one in samples) else "a copy"
    pairs = zip(samples, by_split[name], strict=True)
    return Finding(
        cause="leakage",
        severity="serious" if leaked.mean() >= MANY else "moderate",
        summary=(
            f"{leaked.sum():,} of the {len(samples):,} {name} images have {kin} in training, so "
            "scores on them may be too high."
        ),
        evidence=grounds(
            shares, exhibits=[Exhibit(one, f"like {twin.name}") for one, twin in pairs if twin]
        ),
        remedy=f"Take them out of {name}. Split before augmenting, and by patient or source.",
        needs=f"{name} images that are not in training." if leaked.all() else None,
        experiment=partial(_rescore, correct, leaked),
    )


def _twins(train: Sequence[Sample], held_out: Sequence[Sample]) -> list[Sample | None]:
    """For each held-out image, a training image that it copies or shares a group with."""
    family = families([*train, *held_out, *map(_mirrored, held_out)], by_group=True)
    original = dict(zip(family[: len(train)].tolist(), train, strict=True))
    return [
        original.get(plain) or original.get(mirrored)
        for plain, mirrored in family[len(train) :].reshape(2, -1).T.tolist()
    ]


def _mirrored(sample: Sample) -> Sample:
    pixels = np.frombuffer(sample.sketch, np.uint8).reshape(-1, SKETCH_SIDE, 3)
    return replace(sample, sketch=pixels[:, ::-1].tobytes(), digest=f"mirrored-{sample.digest}")


def _rescore(correct: np.ndarray, leaked: np.ndarray) -> FixTest:
    if leaked.all():
        raise LackingError("held-out images that are not in training")
    flattery = difference(correct[leaked], correct[~leaked])
    summary = (
        f"On the leaked images the student scores {correct[leaked].mean():.1%}; without them it "
        f"scores {correct[~leaked].mean():.1%}: {flattery.in_points()}."
    )
    return FixTest(experiments.verdict_on(flattery), summary, flattery)
