"""Which images a study evaluates on, and seeded samples of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.data.copies import families, related
from workbench.data.samples import Data, Sample
from workbench.errors import WorkbenchError, listing
from workbench.files import digest

VALIDATION_SHARE = 0.2

_SPELLINGS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}


def split_named(name: str) -> str | None:
    return next((split for split, known in _SPELLINGS.items() if name.lower() in known), None)


def stratified_order(samples: Sequence[Sample], seed: int) -> np.ndarray:
    """A seeded shuffle of which every beginning holds each class in its true proportion.

    It goes by content, so it doesn't depend on file names or on the order of a manifest.
    """
    by_content = np.argsort(
        [digest(seed, sample.picture_digest) for sample in samples], kind="stable"
    )
    totals = Counter(sample.label for sample in samples)
    taken: Counter[str | None] = Counter()
    places = []
    for row in by_content:
        label = samples[row].label
        places.append((taken[label] + 0.5) / totals[label])
        taken[label] += 1
    return by_content[np.argsort(places, kind="stable")]


def stratified_sample(samples: Sequence[Sample], count: int, seed: int) -> tuple[Sample, ...]:
    return tuple(samples[row] for row in stratified_order(samples, seed)[:count])


def with_validation(data: Data, models_are_trained: bool, seed: int) -> Data:
    """The data with a validation split: its own, all of an unsplit source, or a carved one."""
    unlabelled = tuple(sample for sample in data.unsplit if sample.label is None)
    unsplit = tuple(sample for sample in data.unsplit if sample.label is not None)
    data = replace(data, train=data.train + unlabelled, unsplit=())
    if unsplit and models_are_trained:
        note = (
            f"The source has no splits and every model is already trained on these classes, so "
            f"all {len(unsplit):,} images are validation. A run needs training data named."
        )
        data = replace(data, val=unsplit, notes=(*data.notes, note))
    elif not data.val:
        train, val = _carve(data.train + unsplit, seed)
        note = (
            f"{len(val):,} of {len(train) + len(val):,} images are set aside for validation "
            f"(seed {seed}, by class; groups and copies stay together). A model that was trained "
            "on them beforehand will look better than it is."
        )
        data = replace(data, train=train, val=val, notes=(*data.notes, note))
    return replace(data, notes=(*data.notes, *_leaks(data)))


def _carve(samples: tuple[Sample, ...], seed: int) -> tuple[tuple[Sample, ...], tuple[Sample, ...]]:
    family = families(samples, by_group=True)
    members: dict[int, list[int]] = {}
    for row in stratified_order(samples, seed):
        members.setdefault(family[row], []).append(row)
    totals = Counter(sample.label for sample in samples if sample.label is not None)
    wanted = {label: max(1, round(VALIDATION_SHARE * total)) for label, total in totals.items()}
    held: Counter[str] = Counter()
    chosen = set()
    for rows in members.values():
        added = Counter(label for row in rows if (label := samples[row].label) is not None)
        nearer = sum(
            abs(wanted[label] - held[label]) - abs(wanted[label] - held[label] - count)
            for label, count in added.items()
        )
        leaves_training = all(held[label] + count < totals[label] for label, count in added.items())
        if leaves_training and (nearer > 0 or any(not held[label] for label in added)):
            held += added
            chosen.update(rows)
    if not chosen:
        raise WorkbenchError(
            "No validation images can be set aside, because there is no training split or each "
            'class has only one picture or group; add images, or load these with split="val".'
        )
    train = tuple(sample for row, sample in enumerate(samples) if row not in chosen)
    return train, tuple(samples[row] for row in sorted(chosen) if samples[row].label is not None)


def _leaks(data: Data) -> list[str]:
    held_out = data.val + data.test
    if not data.train:
        return []
    groups = {sample.group for sample in data.train} - {None}
    found = {
        "a copy or near copy": [sample.name for sample in related(data.train, held_out)],
        "their group": [sample.name for sample in held_out if sample.group in groups],
    }
    return [
        f"Held-out images with {kind} in training, which flatters accuracy: {listing(names, 3)}."
        for kind, names in found.items()
        if names
    ]
