"""Do the teachers contradict each other more than sound ones do?"""

from functools import partial
from itertools import combinations

import numpy as np
import torch

from workbench.diagnose import experiments
from workbench.diagnose.finding import Exhibit, Finding, LackingError, grounds
from workbench.diagnose.patient import Patient
from workbench.formulas.distributions import js_divergence, log_soft_labels
from workbench.formulas.intervals import proportion, resampled


def check(patient: Patient) -> Finding | None:
    names, classes = patient.evidence.teachers, patient.evidence.classes
    if len(names) < 2:
        raise LackingError("two teachers or more")
    val = {name: patient.val[name][: 4 * patient.evidence.sample_size] for name in names}
    pair = max(
        combinations(names, 2),
        key=lambda two: (val[two[0]].predicted != val[two[1]].predicted).sum(),
    )
    first, second = (val[name] for name in pair)
    differ = proportion(first.predicted != second.predicted)
    js = js_divergence(*(log_soft_labels(torch.from_numpy(one.logits)) for one in (first, second)))
    divergence = resampled(js.numpy())
    if differ.low < 0.6 * patient.tolerable_error or divergence.low < 0.06:
        return None
    best = max(names, key=lambda name: val[name].correct.mean())
    mixed = np.mean([one.soft() for one in val.values()], 0).argmax(1) == first.labels
    usual = experiments.suggested(patient, "soft-labels").but(teachers=names)
    can_outvote = len(names) > 2
    recipe = usual.but(mixing="consensus") if can_outvote else usual.but(teachers=[best])
    return Finding(
        cause="teacher-conflict",
        severity="serious" if differ.low > 1.2 * patient.tolerable_error else "moderate",
        summary=(
            f"{pair[0]!r} and {pair[1]!r} give different answers on {differ.value:.0%} of images, "
            "so a student of both is pulled two ways."
        ),
        evidence=grounds(
            {"images on which they differ": differ}
            | {f"accuracy of {name}": proportion(val[name].correct) for name in pair}
            | {"accuracy of all the teachers' mean": proportion(mixed)},
            numbers={"JS divergence (nats)": divergence},
            exhibits=[
                Exhibit(
                    first.samples[row],
                    f"{classes[first.predicted[row]]} or {classes[second.predicted[row]]}",
                )
                for row in js.argsort(descending=True)[:6].tolist()
            ],
        ),
        remedy=(
            'Mix them with mixing="consensus", which shuts out the odd one.'
            if can_outvote
            else f"Distil from {best!r} alone."
        )
        + " Check that all were trained on the same classes, in the same order.",
        recipe=recipe,
        experiment=partial(experiments.beside_recipe, patient, recipe, usual),
    )
