"""Testing a fix: on an altered copy, or in short runs. The test split judges where there is one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.data.samples import Data, Sample
from workbench.diagnose.finding import FixTest, Verdict
from workbench.diagnose.patient import Patient
from workbench.distill import launching, suggestion
from workbench.distill.recipe import Recipe
from workbench.distill.run import Run, wait_for
from workbench.errors import WorkbenchError
from workbench.formulas.intervals import Estimate, paired_difference
from workbench.measure.evidence import Evidence
from workbench.models.classifier import Classifier
from workbench.names import STUDENT

WORTHWHILE = 0.02
"""A fix is not confirmed if the interval rules out a gain of this much."""


def verdict_on(gain: Estimate) -> Verdict:
    if gain.low > 0:
        return "confirmed"
    return "not confirmed" if gain.high < WORTHWHILE else "inconclusive"


def judged(fixed: np.ndarray, plain: np.ndarray, sides: tuple[str, str], images: str) -> FixTest:
    """From whether each image is answered rightly with the remedy and without."""
    gain = paired_difference(fixed, plain)
    summary = (
        f"{sides[0]}, {fixed.mean():.1%}; {sides[1]}, {plain.mean():.1%}: {gain.in_points()} on "
        f"{len(fixed):,} {images}."
    )
    return FixTest(verdict_on(gain), summary, gain)


def held_out(data: Data) -> tuple[Sequence[Sample], str]:
    return data.held_out, "test images" if data.test else "validation images"


def on_a_copy(
    patient: Patient, fixed: Classifier, images: tuple[Sequence[Sample], str] | None = None
) -> FixTest:
    samples, kind = images or held_out(patient.evidence.data)
    after, before = (patient.answers(one, samples) for one in (fixed, patient.models[fixed.name]))
    result = judged(after.correct, before.correct, ("With the fix", "without"), kind)
    return replace(result, model=fixed.model, is_of_teacher=fixed.name != STUDENT)


def suggested(patient: Patient, preset: str = "attention") -> Recipe:
    return suggestion.suggested_recipe(patient.evidence, patient.teacher, preset)


def trained(
    patient: Patient, recipe: Recipe, data: Data | None = None, student: Classifier | None = None
) -> Run:
    """A finished run from the repaired models, perhaps on other data or from another student."""
    evidence, models = (
        patient.evidence,
        patient.models | ({student.name: student} if student else {}),
    )
    if len(evidence.data.train) < 2:
        patient.require_training()
    repaired = Evidence(
        data or evidence.data, models, evidence.seed, evidence.sample_size, evidence.cache,
        evidence.pictures,
    )  # fmt: skip
    # The rate is settled on the study itself, so that the two sides of a test share it.
    (run,) = launching.start(repaired, [suggestion.completed(evidence, recipe)], patient.runs)
    wait_for([run])
    if run.state == "stopped":
        raise WorkbenchError("The run that tests this fix was stopped; test it again.")
    return run if run.has_results else run.wait()  # a run that diverged still has a score


def between(fixed: Run, plain: Run | str, sides: tuple[str, str], arm: str = "student") -> FixTest:
    """Against another run, or against its own "control" or "start"."""
    split = fixed.judged_on
    ours = fixed.hits(split)
    theirs = ours[plain] if isinstance(plain, str) else plain.hits(split)[arm]
    images = f"{'test' if split == 'test' else 'validation'} images"
    return replace(
        judged(ours[arm].to_numpy(), theirs.to_numpy(), sides, images),
        model=(fixed.control if arm == "control" else fixed).student,
        runs=(fixed,) if isinstance(plain, str) else (fixed, plain),
    )


def beside_control(patient: Patient, recipe: Recipe) -> FixTest:
    return between(trained(patient, recipe), "control", ("Distilled", "its control"))


def beside_recipe(patient: Patient, fixed: Recipe, plain: Recipe) -> FixTest:
    sides = ("Distilled with the fix", "the same run without")
    return between(trained(patient, fixed), trained(patient, plain), sides)
