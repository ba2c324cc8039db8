"""Did the run's temperature leave the teacher's soft labels one-hot, or flatten them?"""

import math
from functools import partial

import numpy as np
import torch

from workbench.diagnose import experiments
from workbench.diagnose.finding import Finding, LackingError, grounds
from workbench.diagnose.patient import Patient
from workbench.formulas import distributions
from workbench.formulas.intervals import resampled

TOO_COLD, TOO_HOT = 0.3, 6.0
"""As multiples of the suggested temperature."""


def check(patient: Patient) -> Finding | None:
    log = patient.log()
    if log.recipe and not log.recipe.uses_soft_labels:
        return None
    if log.temperature is None:
        raise LackingError("a 'temperature' column in the log")
    taught = set(log.recipe.teachers if log.recipe else ()) & set(patient.evidence.teachers)
    if taught and patient.teacher not in taught:
        raise LackingError(f"the run's own teacher, {min(taught)!r}, to be the chosen one")
    logits = torch.from_numpy(patient.lessons.logits)
    if log.recipe and log.recipe.standardise:
        logits = distributions.standardised(logits)
    used, suggested = log.temperature, round(distributions.suggested_temperature(logits), 1)
    evenness = {
        one: distributions.entropy(distributions.log_soft_labels(logits, one)).numpy()
        / math.log(logits.shape[1])
        for one in (used, suggested)
    }
    is_hot = used > TOO_HOT * suggested and np.median(evenness[used]) > 0.9
    is_cold = used < max(0.75, TOO_COLD * suggested) and np.median(evenness[used]) < 0.1
    if not (is_hot or is_cold):
        return None
    usual = experiments.suggested(patient, "soft-labels").but(temperature=used)
    if log.recipe:
        usual = usual.but(standardise=log.recipe.standardise)
    recipe = usual.but(temperature=suggested)
    effect = (
        "uniform, and the teacher's first guess is faint"
        if is_hot
        else "one-hot, like the true labels"
    )
    return Finding(
        cause="temperature",
        severity=patient.severity_of_habit,
        summary=f"At T = {used:g}, as in {log.name}, the soft labels are nearly {effect}.",
        evidence=grounds(
            {f"entropy at T = {one:g}, of the most": resampled(evenness[one]) for one in evenness},
            exhibits=patient.missed(),
            curves=log.losses,
        ),
        remedy=f"Distil at about T = {suggested:g}, half the spread of the teacher's logits.",
        recipe=recipe,
        experiment=partial(experiments.beside_recipe, patient, recipe, usual),
    )
