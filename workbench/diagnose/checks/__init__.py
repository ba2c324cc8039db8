"""The checks. To add one, write a function from a `Patient` to a `Finding` or None, and list it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from workbench.diagnose.checks import (
    class_order,
    dead_units,
    domain_shift,
    hint_balance,
    label_noise,
    leakage,
    logit_scale,
    no_dark_knowledge,
    overfitting,
    preprocessing,
    rare_classes,
    shortcut,
    stale_batchnorm,
    teacher_conflict,
    temperature,
    underfitting,
    unstable_loss,
    weak_teacher,
)
from workbench.diagnose.finding import Finding
from workbench.diagnose.patient import Patient

Result = Finding | Sequence[Finding] | None


@dataclass(frozen=True)
class Check:
    causes: tuple[str, ...]
    run: Callable[[Patient], Result]
    symptom_of: tuple[str, ...] = ()
    """Causes that give the same signs, and so rank above it."""


SET_UP: dict[str, Callable[[Patient, str], Finding | None]] = {
    "class-order": class_order.check,
    "preprocessing": preprocessing.check,
    "stale-batchnorm": stale_batchnorm.check,
}
"""These come first and are made on either model. The rest see the models with these repaired."""

BAD_HABITS = ("unstable-loss", "hint-dominates")
CHECKS = (
    Check(("shortcut",), shortcut.check),
    Check(("leakage",), leakage.check),
    Check(("rare-classes",), rare_classes.check),
    Check(("domain-shift",), domain_shift.check, ("shortcut",)),
    Check(("label-noise",), label_noise.check),
    Check(("unstable-loss",), unstable_loss.check, ("hint-dominates", "temperature")),
    Check(("hint-dominates",), hint_balance.dominates),
    Check(("hint-inactive",), hint_balance.inactive, ("unstable-loss",)),
    Check(("temperature",), temperature.check, ("logit-scale",)),
    Check(("dead-units",), dead_units.check, ("unstable-loss",)),
    Check(
        ("overfitting",),
        overfitting.check,
        ("shortcut", "domain-shift", "rare-classes", "label-noise"),
    ),
    Check(
        ("capacity", "undertrained"), underfitting.check, ("dead-units", "label-noise", *BAD_HABITS)
    ),
    Check(("weak-teacher",), weak_teacher.check, ("domain-shift", "label-noise", "shortcut")),
    Check(("logit-scale",), logit_scale.check, ("label-noise", "weak-teacher")),
    Check(("no-dark-knowledge",), no_dark_knowledge.check, ("logit-scale", "weak-teacher")),
    Check(("teacher-conflict",), teacher_conflict.check, ("weak-teacher", "domain-shift")),
)
CAUSES = (*SET_UP, *(cause for check in CHECKS for cause in check.causes))
