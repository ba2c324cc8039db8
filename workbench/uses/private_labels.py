"""Private labels (after PATE, Papernot et al., 2017): teachers label public images, under noise.

The student's study is given the release and nothing else, so whatever is done with it afterwards
costs no more privacy.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import SystemRandom
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from workbench.cache import Cache
from workbench.data.loading import load_data
from workbench.data.samples import Data, Sample
from workbench.data.splits import stratified_sample
from workbench.errors import WorkbenchError
from workbench.figures.cards import Tile, card
from workbench.files import PathLike, digest
from workbench.formulas import privacy
from workbench.models.loading import ModelSource
from workbench.study import Study
from workbench.uses import voters
from workbench.uses.few_labels import headless
from workbench.uses.use import Exam, Use, held_out

SENSITIVITY = math.sqrt(2)
"""The furthest that one teacher's soft label can move: from one sure class to another."""


@dataclass(frozen=True, repr=False)
class Release:
    data: Data
    """The public images with their noised soft labels, and the held-out images. None is private."""
    teachers: int
    epsilon: float
    """In total, over all the labels."""
    delta: float
    noise: float
    """The standard deviation added to each share of the teachers' mean soft label."""

    @property
    def epsilon_per_label(self) -> float:
        if not self.noise:
            return math.inf
        return privacy.epsilon_for(SENSITIVITY / self.teachers / self.noise, self.delta)

    @property
    def labels(self) -> pd.DataFrame:
        """The labelled public images × classes."""
        labelled = [sample for sample in self.data.train if sample.soft_label]
        rows = [dict(sample.soft_label) for sample in labelled]
        names = pd.Index([sample.name for sample in labelled], name="path")
        return pd.DataFrame(rows, names, list(self.data.classes)).fillna(0.0)

    def _tiles(self) -> list[Tile]:
        return [
            Tile(f"{self.epsilon:.3g}", "ε in total", f"at δ = {self.delta:g}", "student"),
            Tile(f"{self.epsilon_per_label:.2g}", "ε per label", "at the same δ"),
            Tile(f"{len(self.labels):,}", "Labels released", f"by {self.teachers:,} teachers"),
            Tile(f"{self.noise:.2g}", "Gaussian noise", "on each class's share"),
        ]

    def _repr_html_(self) -> str:
        return card("tiles", tiles=self._tiles())._repr_html_()

    def __repr__(self) -> str:
        return "\n".join(f"{one.title}: {one.value}, {one.detail}" for one in self._tiles())


def release_labels(
    data: Any,
    teachers: ModelSource | Sequence[ModelSource],
    epsilon: float = 2.0,
    delta: float = 1e-5,
    shards: int | None = None,
    count: int | None = None,
) -> Release:
    """The teachers' mean soft label for each public image, with Gaussian noise.

    Asking again gives the same release while it is in the cache. Any other release adds its ε.

    Args:
        data: its labelled training images are private, and its `unlabelled=` ones public. It needs
            a validation split, which counts as public.
        teachers: models of which no two trained on the same record; or, with `shards`, one public
            backbone, on which a head is fitted for each of so many parts of the private images.
        epsilon: the total over all the labels; `math.inf` adds no noise and protects nothing.
        count: label only so many of the public images, and so each with less noise.
    """
    loaded = load_data(data)
    if not (epsilon > 0 and 0 < delta < 1 and (count is None or count > 0)):
        raise WorkbenchError("Give epsilon= and any count= above 0, and delta= between 0 and 1.")
    unlabelled = [sample for sample in loaded.train if sample.label is None]
    shuffled = stratified_sample(unlabelled, len(unlabelled), 0)
    public = shuffled[:count]
    if not (public and loaded.val):
        raise WorkbenchError(
            "A release needs public images to label and to validate on; load the data as in "
            'wb.load_data({"train": "private/", "val": "held_out/"}, unlabelled="public/").'
        )
    votes = (
        voters.of_models(loaded, teachers, public)
        if shards is None
        else voters.of_shards(loaded, teachers, public, shards)
    )
    noise = 0.0
    if math.isfinite(epsilon):
        noise = SENSITIVITY / votes.count * len(public) ** 0.5 / privacy.mu_for(epsilon, delta)

    def noised() -> dict[str, np.ndarray]:
        draw = SystemRandom()  # whoever could guess a seed could take the noise off again
        added = [draw.normalvariate(0, noise) for _ in range(votes.mean.size)]
        return {
            "shares": privacy.nearest_distributions(
                votes.mean + np.reshape(added, votes.mean.shape)
            )
        }

    key = ("release", votes.key, digest([sample.digest for sample in public]), noise)
    shares = Cache().remember(key, noised)["shares"]
    train = _labelled(public, shares, loaded.classes)
    note = f"The training labels were released with a total ε of {epsilon:g}, at δ = {delta:g}."
    released = replace(
        loaded, train=train + shuffled[len(public) :], unsplit=(), skipped={}, notes=(note,)
    )
    return Release(released, votes.count, epsilon, delta, noise)


def _labelled(
    public: Sequence[Sample], shares: np.ndarray, classes: Sequence[str]
) -> tuple[Sample, ...]:
    """A head needs an image of each class, so each first takes the one that suits it best."""
    labels = shares.argmax(1)
    rows, columns = linear_sum_assignment(shares, maximize=True)
    labels[rows] = columns
    return tuple(
        replace(
            sample,
            label=classes[label],
            soft_label=tuple((classes[one], float(row[one])) for one in row.nonzero()[0]),
        )
        for sample, label, row in zip(public, labels, shares, strict=True)
    )


def private_labels(
    release: Release, backbone: ModelSource, student: ModelSource, runs: PathLike = "runs"
) -> Use:
    """Both models get a head that is fitted on the release, and neither may know private images.

    A run's control learns the released soft labels alone; the backbone teaches the run too.
    """
    study = Study(release.data, {"backbone": headless(backbone)}, headless(student), runs=runs)
    return Use(study, study.suggested_recipe(), {"all classes": Exam(held_out(study.data))})
