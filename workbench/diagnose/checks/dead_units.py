"""Do many of the student's units give the same output for every image?"""

from functools import partial

import numpy as np

from workbench.diagnose import experiments
from workbench.diagnose.finding import Finding, FixTest, grounds, severity_of_remainder
from workbench.diagnose.patient import Patient
from workbench.formulas.intervals import proportion
from workbench.measure.surgery import revived
from workbench.names import STUDENT

MANY = 0.4
"""Published networks have layers with some dead units; this share in one is far past them."""
SHOWN_LAYERS = 5


def check(patient: Patient) -> Finding | None:
    layers = patient.vitals.dead
    ranked = sorted(layers, key=lambda path: -layers[path].mean())
    stricken = [path for path in ranked if layers[path].mean() >= MANY and layers[path].sum() > 2]
    if not stricken:
        return None
    everywhere = np.concatenate(list(layers.values()))
    trails = severity_of_remainder(patient.gap)
    worst, is_widespread = layers[stricken[0]], everywhere.mean() >= MANY / 2
    if not (trails or is_widespread or worst.mean() > 0.5):
        return None
    return Finding(
        cause="dead-units",
        severity=trails or ("moderate" if is_widespread else "note"),
        summary=(
            f"{worst.sum():,} of the {len(worst):,} units of the student's {stricken[0]} respond "
            f"to no image, so it works with far fewer than it pays for."
        ),
        evidence=grounds(
            {f"dead in {path}": layers[path].mean() for path in stricken[:SHOWN_LAYERS]}
            | {"dead in all layers": everywhere.mean()}
            | {"student on validation": proportion(patient.val[STUDENT].correct)},
            numbers={"images tried": len(patient.vitals.logits)},
            exhibits=patient.missed(),
        ),
        remedy=(
            "Reset those units and train on. To keep them alive, warm the learning rate up and "
            "lower its peak. If they were pruned on purpose, prune less."
        ),
        cost=patient.gap if trails else None,
        experiment=partial(_test, patient, {path: layers[path] for path in stricken}),
    )


def _test(patient: Patient, dead: dict[str, np.ndarray]) -> FixTest:
    recipe = experiments.suggested(patient)
    with patient.evidence.lock:
        student = revived(patient.models[STUDENT], dead)
    fixed, plain = (experiments.trained(patient, recipe, student=one) for one in (student, None))
    return experiments.between(fixed, plain, ("Trained with the units reset", "without"))
