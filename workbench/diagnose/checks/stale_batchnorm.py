"""Do batch norm's stored statistics still fit the weights? Estimate them again on a copy."""

from functools import partial

from workbench.diagnose.experiments import on_a_copy
from workbench.diagnose.finding import Finding, severity_of
from workbench.diagnose.patient import Patient
from workbench.measure.surgery import batch_norms, with_fresh_statistics
from workbench.models.classifier import Classifier

STATISTICS_IMAGES = 128


def refreshed(patient: Patient, model: Classifier) -> Classifier:
    """On training images; with none, on validation, whose labels it doesn't see."""
    return with_fresh_statistics(patient.evidence, model, patient.practice[:STATISTICS_IMAGES])


def check(patient: Patient, name: str) -> Finding | None:
    model = patient.models[name]
    if not batch_norms(model.network):
        return None
    fixed = refreshed(patient, model)
    fresh, stored = (patient.answers(one, patient.screening) for one in (fixed, model))
    if (
        fresh.on_label.mean() <= stored.on_label.mean()
        and fresh.correct.sum() <= stored.correct.sum()
    ):
        return None
    gain, evidence = patient.recovery(fixed, "fresh statistics")
    if not (severity := severity_of(gain)):
        return None
    doubt = "" if patient.has_training else " Without training images, a domain shift looks alike."
    return Finding(
        cause="stale-batchnorm",
        severity=severity,
        summary=(
            f"{patient.called(name)}'s batch-norm statistics don't fit its weights and images: "
            f"it does better once they are estimated again, with no weight changed.{doubt}"
        ),
        evidence=evidence,
        remedy=(
            "After the last change to the weights, pass a few hundred training images through it "
            "in train mode without gradients. finding.test().model is such a copy."
        ),
        cost=gain,
        rival=None if patient.has_training else "domain-shift",
        repaired=fixed,
        experiment=partial(on_a_copy, patient, fixed),
    )
