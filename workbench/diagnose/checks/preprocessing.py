"""Was a model trained on other inputs? Try the usual normalisations, channel orders and sizes."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from workbench.data.preprocessing import Preprocessing
from workbench.data.samples import Pixels
from workbench.diagnose.checks.stale_batchnorm import refreshed
from workbench.diagnose.experiments import on_a_copy
from workbench.diagnose.finding import Finding, severity_of
from workbench.diagnose.patient import Answers, Patient
from workbench.formulas.intervals import paired_difference
from workbench.measure.surgery import batch_norms
from workbench.models.classifier import Classifier

Change = Mapping[str, Any]

NORMALISATIONS = (
    ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),  # ImageNet's
    ((0.5,), (0.5,)),  # Inception's and most ViTs'
    ((0.0,), (1.0,)),  # ToTensor alone
    ((0.0,), (1 / 255,)),  # bytes
    ((0.485, 0.456, 0.406), (1 / 255,)),  # Caffe's
)
ZOOMS = (0.5, 2 / 3, 1.5, 2.0)
LARGEST_SIDE = 384
FIRST_LOOK = 16
PROMISING = 0.03
"""The rise in accuracy and in the label's probability from which a change is taken further."""


def check(patient: Patient, name: str) -> Finding | None:
    model = patient.models[name]
    change = _best_change(patient, model, {})
    if not change:
        return None
    change = _best_change(patient, model, change) or change  # two things may be wrong
    fixed = _changed(model, change)
    gain, evidence = patient.recovery(fixed, "the change")
    if not (severity := severity_of(gain)) or _only_offsets_statistics(patient, model, fixed):
        return None
    settings = ", ".join(f"{key}={_literal(value)}" for key, value in change.items())
    return Finding(
        cause="preprocessing",
        severity=severity,
        summary=(
            f"{patient.called(name)} seems to have been trained on inputs that were prepared "
            f"otherwise: it does better with {settings}."
        ),
        evidence=evidence,
        remedy=(
            f"Load it with {settings}, or better with its training script's own values. It now "
            f"gets {model.preprocessing}."
        ),
        cost=gain,
        repaired=fixed,
        experiment=partial(on_a_copy, patient, fixed),
    )


def most_discerning(patient: Patient, model: Classifier) -> Classifier:
    """With the change under which it best tells the classes apart, whatever it calls them."""

    def discernment(change: Change) -> float:
        if (answers := _tried(patient, model, change, slice(None))) is None:
            return -1.0
        pairs = np.triu_indices(len(answers), 1)
        alike, kin = (
            np.equal.outer(one, one)[pairs] for one in (answers.predicted, answers.labels)
        )
        return alike[kin].sum() / max(1, kin.sum()) - alike[~kin].sum() / max(1, (~kin).sum())

    return _changed(model, max([{}, *_changes(patient, model)], key=discernment))


def _tried(patient: Patient, model: Classifier, change: Change, images: slice) -> Answers | None:
    with suppress(Exception):  # a network of one size refuses others in its own way
        answers = patient.answers(_changed(model, change), patient.screening[images])
        return answers if np.isfinite(answers.logits).all() else None
    return None


def _best_change(patient: Patient, model: Classifier, made: Change) -> Change | None:
    """`made` with one more change. All get a first look, and the best three a longer one."""

    def seen(change: Change, images: slice) -> float:
        answers = _tried(patient, model, change, images)
        if not answers:
            return 0.0
        # At one scale, since too much contrast makes a network surer without making it right.
        soft = answers.soft(answers.logits.std(1).mean() / 2 + 1e-9)
        return float(soft[np.arange(len(soft)), answers.labels].mean() + answers.correct.mean()) / 2

    first, rest = slice(FIRST_LOOK), slice(FIRST_LOOK if len(patient.screening) > 24 else 0, None)
    glimpse = seen(made, first)
    base = glimpse + 2 * seen(made, rest)
    options = [{**made, **one} for one in _changes(patient, model) if not one.keys() & made.keys()]
    looks = np.array([seen(one, first) for one in options])
    # The likelier settings come first, and win ties.
    best = np.sort(np.argsort(-np.round(looks / PROMISING), kind="stable")[:3])
    totals = {
        place: looks[place] + 2 * seen(options[place], rest)
        for place in best.tolist()
        if looks[place] > glimpse - PROMISING
    }
    top = max(totals.values(), default=0.0)
    if top <= base + 3 * PROMISING:
        return None
    return options[next(place for place, total in totals.items() if total > top - PROMISING)]


def _changes(patient: Patient, model: Classifier) -> Iterator[Change]:
    own, others = model.preprocessing, [one.preprocessing for one in patient.models.values()]
    zoomed = [tuple(round(zoom * side) for side in own.size) for zoom in ZOOMS]
    for size in dict.fromkeys([*(one.size for one in others), *zoomed]):
        if size != own.size and min(size) >= 16 and max(size) <= max(LARGEST_SIDE, *own.size):
            yield {"size": size}
    pictures = [patient.evidence.pictures(sample) for sample in patient.screening]
    if not any(isinstance(one, Pixels) and one.normalised for one in pictures):
        pixels = _changed(model, {"mean": 0, "std": 1}).preprocessing(pictures)
        of_the_data = (pixels.mean((0, 2, 3)).tolist(), pixels.std((0, 2, 3)).add(1e-3).tolist())
        taken: list[tuple[Any, Any]] = [(own.mean, own.std)]
        for given in (*((one.mean, one.std) for one in others), *NORMALISATIONS, of_the_data):
            mean, std = (np.round(np.mean(x) if own.depth == 1 else x, 5) for x in given)
            if not any(
                np.allclose(mean, a, atol=0.02) and np.allclose(std, b, rtol=0.05) for a, b in taken
            ):
                taken.append((mean, std))
                yield {"mean": tuple(np.ravel(mean).tolist()), "std": tuple(np.ravel(std).tolist())}
        if own.depth == 3:
            yield {"channels": "bgr" if own.channels == "rgb" else "rgb"}


def _changed(model: Classifier, change: Change) -> Classifier:
    if not change:
        return model
    settings = model.preprocessing.model_dump(include=set(Preprocessing.model_fields))
    return model.variant(preprocessing=Preprocessing.model_validate(settings | dict(change)))


def _only_offsets_statistics(patient: Patient, model: Classifier, fixed: Classifier) -> bool:
    """Another contrast can make up for part of stale statistics; fresh ones then do it better."""
    if not batch_norms(model.network):
        return False
    fresh, changed = (patient.on_validation(one) for one in (refreshed(patient, model), fixed))
    if not severity_of(paired_difference(fresh.correct, changed.correct)):
        return False
    both = patient.on_validation(refreshed(patient, fixed))
    return not severity_of(paired_difference(both.correct, fresh.correct))


def _literal(value: Any) -> str:
    if not isinstance(value, tuple):
        return repr(value)
    numbers = [f"{number:.3g}" for number in value]
    return numbers[0] if len(set(numbers)) == 1 else f"({', '.join(numbers)})"
