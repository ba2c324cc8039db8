"""Do the teacher's soft labels say more than the true ones?"""

import math
from functools import partial

import numpy as np

from workbench.diagnose import experiments
from workbench.diagnose.finding import Exhibit, Finding, Severity, grounds
from workbench.diagnose.patient import Patient
from workbench.formulas.intervals import resampled

USUAL_TEMPERATURE = 4.0
SATURATED = 0.05
"""The mass off its first guess at the usual temperature, for a typical image."""
MEMORISED = 0.01
"""The mean mass off its first guess at T = 1."""
HELD_DOWN = 0.02
"""Smoothing leaves this much off the first guess even on the surest images."""
FLAT, CAPPED = 0.15, 0.28
"""The spread of the other logits, as a share of the first guess's lead over their mean. Fine-tuning
flattens them too, so the higher figure counts only for an underconfident teacher."""
FAINT = 0.5
"""That spread itself, in nats."""
UNDERCONFIDENT, OVERCONFIDENT = 0.8, 1.7


def check(patient: Patient) -> Finding | None:
    lessons = patient.lessons
    calibrating = patient.val[patient.teacher][: patient.evidence.sample_size].temperature
    plain, softened = (1 - lessons.soft(one).max(1) for one in (1.0, USUAL_TEMPERATURE))
    shares = {
        "mean mass off its first guess, T = 1": resampled(plain),
        "median mass off it, T = 4": resampled(softened, np.median),
    }
    numbers, is_flat, shown = {}, False, softened
    if (count := lessons.logits.shape[1]) > 2:
        spread, relief = _relief(np.sort(lessons.logits, 1))
        typical = resampled(relief, np.median)
        numbers["spread of the other logits ÷ the first's lead"] = typical
        # With more classes the first guess needs a longer lead, whatever the others do.
        scaled = typical.high * max(1.0, math.log10(count))
        is_held_down = np.quantile(plain, 0.1) > HELD_DOWN
        is_faint = scaled < FLAT and np.median(spread) < FAINT
        is_flat = bool(
            is_held_down and (is_faint or (scaled < CAPPED and calibrating < UNDERCONFIDENT))
        )
    severity: Severity = "moderate"
    if np.median(softened) < SATURATED:
        cure = "raise T, or stop its training earlier"
        summary = (
            "The teacher is saturated: even at T = 4 its soft labels are nearly one-hot, and say "
            "little more than the true labels."
        )
    elif is_flat:
        cure, shown = "train it without smoothing, and no longer than it needs", relief
        summary = (
            "The teacher rates all the wrong classes nearly alike, as after label smoothing, so "
            "its soft labels don't say which classes resemble each other."
        )
    elif plain.mean() < MEMORISED and calibrating > OVERCONFIDENT:
        cure, severity = "use T = 4 or more, and images or crops that it has not seen", "note"
        summary = (
            "The teacher is saturated on the images that it teaches with: at T = 1 its soft "
            "labels are nearly one-hot, though it is less often right on others."
        )
    else:
        return None
    usual = experiments.suggested(patient, "soft-labels").but(temperature=USUAL_TEMPERATURE)
    recipe = experiments.suggested(patient, "fitnet")
    exhibits = [
        Exhibit(lessons.samples[row], f"{1 - softened[row]:.0%} sure at T = 4")
        for row in np.argsort(shown)
    ]
    return Finding(
        cause="no-dark-knowledge",
        severity=severity,
        summary=summary,
        evidence=grounds(shares, numbers=numbers, exhibits=exhibits),
        remedy=f"Learn from its features with a hint. For richer soft labels, {cure}.",
        recipe=recipe,
        experiment=partial(experiments.beside_recipe, patient, recipe, usual),
    )


def _relief(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.stats import chi2

    others, freedom = ordered[:, :-1], ordered.shape[1] - 2
    spread = others.std(1, ddof=1) / np.sqrt(chi2.median(freedom) / freedom)  # few values read low
    return spread, spread / np.maximum(ordered[:, -1] - others.mean(1), 1e-9)
