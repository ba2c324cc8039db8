"""Are a model's outputs those of other classes? Match them on the confusion matrix, and see."""

from functools import partial

import numpy as np

from workbench.diagnose.checks.preprocessing import most_discerning
from workbench.diagnose.experiments import on_a_copy
from workbench.diagnose.finding import Finding, grounds, severity_of
from workbench.diagnose.patient import Answers, Patient
from workbench.errors import listing
from workbench.formulas.intervals import paired_difference, proportion
from workbench.formulas.probes import folds

FOLDS = 3


def check(patient: Patient, name: str) -> Finding | None:
    model, chance = patient.models[name], 1 / len(patient.evidence.classes)
    found = _reordered(patient, name)
    if patient.val[name].correct.mean() > chance + 0.15 or _gain(found) > 0.5:
        return found
    # Wrong inputs can hide a wrong order, which in turn hides them.
    other = _reordered(patient.repaired(most_discerning(patient, model)), name)
    if other and other.repaired and _gain(other) > max(0.2, _gain(found) + 0.05):
        other.repaired = model.variant(outputs=other.repaired.model.spec.outputs)
        return other
    return found


def _gain(finding: Finding | None) -> float:
    return finding.cost.value if finding and finding.cost else 0.0


def _reordered(patient: Patient, name: str) -> Finding | None:
    answers, classes = patient.val[name], patient.evidence.classes
    matched = _matching(answers)
    moved = np.flatnonzero(matched != np.arange(len(classes)))
    if not len(moved):
        return None
    # Each image is scored by a matching that it had no part in choosing.
    hits = np.zeros(len(answers), bool)
    for held in folds(answers.labels, FOLDS):
        hits[held] = answers.predicted[held] == _matching(answers[~held])[answers.labels[held]]
    affected = np.isin(answers.labels, moved)
    gain = paired_difference(hits, answers.correct)
    local = paired_difference(hits[affected], answers.correct[affected])
    # With many classes, a swap of two costs the whole little, and those two everything.
    severity = severity_of(gain) or ("moderate" if local.low > 0.3 else None)
    # A model that leans to one class gains a little from a swap; a wrong order gains far more.
    if severity is None or local.value < 0.25:
        return None
    model = patient.models[name]
    outputs = np.array(model.model.spec.outputs or range(len(classes)))
    fixed = model.variant(outputs=tuple(outputs[matched].tolist()))
    names = [classes[place] for place in np.argsort(outputs[matched])]
    is_listable = len(names) <= 20 and outputs.max() < len(names)
    order = f"classes={names!r}" if is_listable else "finding.test().model is such a copy"
    return Finding(
        cause="class-order",
        severity=severity,
        summary=(
            f"{patient.called(name)}'s outputs belong to other classes than they are taken for: "
            f"it calls {classes[moved[0]]!r} {classes[matched[moved[0]]]!r}, and {len(moved):,} "
            "classes are out of place."
        ),
        evidence=grounds(
            {
                "accuracy as it is": proportion(answers.correct),
                "accuracy with the classes matched": proportion(hits),
            },
            {"recovered": gain},
            exhibits=patient.worst(answers, affected),
        ),
        remedy=(
            f"Load it with its classes in the order that it was trained in: {order}. If that is "
            f"the order already, check the labels of {listing(classes[one] for one in moved)}."
        ),
        cost=gain,
        repaired=fixed,
        experiment=partial(on_a_copy, patient, fixed),
    )


def _matching(answers: Answers) -> np.ndarray:
    """The output for each class that gets most images right; in doubt, its own."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    count = answers.logits.shape[1]
    own = np.arange(count)
    # Each answer's mirror image is allowed too, for a swap with a class that validation lacks.
    rows = np.concatenate([answers.labels, own, answers.predicted])
    columns = np.concatenate([answers.predicted, own, answers.labels])
    # Whole numbers, because on fractions SciPy's solver can cycle for ever.
    votes = np.repeat([1000, 600, 1], [len(answers), count, len(answers)])
    graph = csr_array((votes, (rows.astype(np.int32), columns.astype(np.int32))), (count, count))
    return min_weight_full_bipartite_matching(graph, maximize=True)[1]
