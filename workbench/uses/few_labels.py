"""Few labels: a head on a frozen backbone learns from a handful, and then labels the rest."""

from collections import Counter
from dataclasses import replace
from typing import Any

from workbench.data.loading import load_data
from workbench.data.samples import Data
from workbench.data.splits import stratified_order, with_validation
from workbench.errors import WorkbenchError
from workbench.files import PathLike
from workbench.models.loading import ModelSource, as_model
from workbench.models.model import Model
from workbench.study import Study
from workbench.uses.use import Use, on_all_classes


def few_labels(
    data: Any,
    backbone: ModelSource,
    student: ModelSource,
    per_class: int = 5,
    unlabelled: bool = True,
    seed: int = 0,
    runs: PathLike = "runs",
) -> Use:
    """Both models get a head that is fitted on `per_class` training images of each class.

    Args:
        unlabelled: whether the other training images stay, without their labels.
        seed: decides which images keep their label.
    """
    split = with_validation(load_data(data), models_are_trained=False, seed=seed)
    kept = with_few_labels(split, per_class, unlabelled, seed)
    study = Study(kept, {"teacher": headless(backbone)}, headless(student), seed=seed, runs=runs)
    return on_all_classes(study)


def headless(source: ModelSource) -> Model:
    """A study fits it a new head, on no labels but those that its runs may see."""
    return as_model(source).revised(head="random", classes=None, outputs=None)


def with_few_labels(data: Data, per_class: int, unlabelled: bool = True, seed: int = 0) -> Data:
    if per_class < 1:
        raise WorkbenchError("A head needs a label of each class; give per_class= 1 or more.")
    seen: Counter[str | None] = Counter()
    train = []
    for sample in (data.train[row] for row in stratified_order(data.train, seed)):
        seen[sample.label] += 1
        if sample.label is not None and seen[sample.label] <= per_class:
            train.append(sample)
        elif unlabelled:
            train.append(replace(sample, label=None, soft_label=()))
    note = f"At most {per_class:,} training images of each class keep their label."
    return replace(data, train=tuple(train), notes=(*data.notes, note))
