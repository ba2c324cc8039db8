"""Private labels (after PATE, Papernot et al., 2017): teachers label public images, under noise.

The student's study is given the release and nothing else, so whatever is done with it afterwards
costs no more privacy.
"""

import math
from collections.abc import Sequence
from numbers import Integral
from random import SystemRandom
from typing import Any

import numpy as np

from workbench.data.loading import load_data
from workbench.data.samples import Data, Sample
from workbench.data.splits import stratified_sample
from workbench.errors import WorkbenchError
from workbench.files import PathLike, target_file, write_if_absent
from workbench.formulas import privacy
from workbench.models.loading import ModelSource, named_teachers
from workbench.study import Study
from workbench.uses import voters
from workbench.uses.few_labels import headless
from workbench.uses.release import SENSITIVITY, Release, Stored, load_release
from workbench.uses.use import Use, on_all_classes


def release_labels(
    path: PathLike,
    public: Any,
    teachers: ModelSource | Sequence[ModelSource],
    *,
    private: Any = None,
    shards: int | None = None,
    epsilon: float = 2.0,
    delta: float = 1e-5,
    count: int | None = None,
) -> Release:
    """Write the teachers' mean soft label for each public image, with Gaussian noise.

    If the file is there already it is read, and nothing more is spent. Any other file adds its ε.

    Args:
        public: data that is all public: `unlabelled=` images to label, and a validation split.
        teachers: models of which no two trained on the same record. Or one public backbone, on
            which a head is fitted for each of so many `shards` of the `private` images.
        epsilon: the total over all the labels; `math.inf` adds no noise and protects nothing.
        count: label only so many of the public images, and so each with less noise.
    """
    file, data, models = target_file(path, ".json"), load_data(public), named_teachers(teachers)
    if not (epsilon > 0 and 0 < delta < 1):
        raise WorkbenchError("Give epsilon= above 0, and delta= between 0 and 1.")
    is_sharded = private is not None or shards is not None
    if is_sharded and not (private is not None and _is_count(shards) and len(models) == 1):
        raise WorkbenchError("Give private=, a whole number of shards= and one backbone together.")
    asked, voting = _asked(data, count), shards or len(models)
    if not file.exists():
        votes = (
            voters.of_shards(data, next(iter(models.values())), asked, load_data(private), voting)
            if is_sharded
            else voters.of_models(data, models, asked)
        )
        spread = SENSITIVITY / voting * math.sqrt(len(asked))
        noise = spread / privacy.mu_for(epsilon, delta) if math.isfinite(epsilon) else 0.0
        labels = {
            sample.picture_digest: {data.classes[one]: row[one] for one in row.nonzero()[0]}
            for sample, row in zip(asked, _noised(votes, noise), strict=True)
        }
        made = Stored(
            format_version=1,
            epsilon=epsilon,
            delta=delta,
            teachers=voting,
            noise=noise,
            labels=labels,
        )
        write_if_absent(file, made.model_dump_json(indent=1).encode())
    # Always from the file, so that no draw is used unless it was kept.
    found = load_release(file, data)
    settings = (found.epsilon, found.delta, found.teachers, len(found.labels))
    if settings != (epsilon, delta, voting, len(asked)):
        raise WorkbenchError(
            f"{file.name!r} holds a release with other settings, and was left as it is. For a "
            "further one, whose ε adds to that one's, choose another name."
        )
    return found


def _is_count(given: object) -> bool:
    return isinstance(given, Integral) and int(given) > 0


def _asked(public: Data, count: int | None) -> tuple[Sample, ...]:
    distinct = {one.picture_digest: one for one in public.train if one.label is None}
    if not (distinct and public.val):
        raise WorkbenchError(
            "A release needs public images to label and to validate on; load them as in "
            'wb.load_data({"val": "held_out/"}, unlabelled="public/").'
        )
    wanted = len(distinct) if count is None else count
    if not _is_count(wanted) or min(wanted, len(distinct)) < len(public.classes):
        raise WorkbenchError(
            f"A student needs a label for each of the {len(public.classes):,} classes; give at "
            "least so many public images, and a whole count= that is no lower."
        )
    return stratified_sample(list(distinct.values()), wanted, 0)


def _noised(votes: np.ndarray, noise: float) -> np.ndarray:
    draw = SystemRandom()  # whoever could guess a seed could take the noise off again
    added = np.reshape([draw.normalvariate(0, noise) for _ in range(votes.size)], votes.shape)
    return privacy.nearest_distributions(votes + added)


def private_labels(
    release: Release, backbone: ModelSource, student: ModelSource, runs: PathLike = "runs"
) -> Use:
    """Both models get a head that is fitted on the release, and neither may know private images.

    A run's control learns the released soft labels alone; the backbone teaches the run too.
    """
    study = Study(release.data, {"backbone": headless(backbone)}, headless(student), runs=runs)
    return on_all_classes(study)
