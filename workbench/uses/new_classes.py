"""New classes without forgetting (Li and Hoiem, 2016): the old model teaches the old classes."""

from dataclasses import replace
from typing import Any

import torch

from workbench.data.loading import load_data
from workbench.data.samples import Data
from workbench.data.splits import with_validation
from workbench.errors import WorkbenchError, listing
from workbench.files import PathLike
from workbench.measure.alignment import settled
from workbench.measure.head_fitting import head_paths
from workbench.models.classifier import Classifier
from workbench.models.heads import linear_layers, resize_head
from workbench.models.loading import ModelSource, as_model
from workbench.models.model import Model
from workbench.study import Study
from workbench.uses.use import Exam, Use, held_out

OLD = "old model"


def new_classes(data: Any, old: ModelSource, seed: int = 0, runs: PathLike = "runs") -> Use:
    """The student is the old model with an output added for each class that it lacks.

    Args:
        data: to train on, the new classes and any old images, labelled or not; held out, both.
        old: a model that was loaded with its `classes=`.
    """
    model, split = as_model(old), with_validation(load_data(data), False, seed)
    known = model.classes or ()
    added = tuple(name for name in split.classes if name not in known)
    judged = {sample.label for sample in held_out(split)}
    faults = {
        "The old model's outputs have no names; give load_model its classes=.": not known,
        "The old model knows every class of the data; add images of new ones.": not added,
        f"No held-out image is of an old class ({listing(known)}), so forgetting can't be "
        "measured; add some, under those names.": judged.isdisjoint(known),
    }
    if fault := next((fault for fault, applies in faults.items() if applies), None):
        raise WorkbenchError(fault)
    wider = widened(model, added, split)
    everything = replace(split, classes=(*known, *added), order="stated")
    study = Study(everything, {OLD: wider}, wider, seed=seed, runs=runs)
    recipe = study.suggested_recipe(preset="soft-labels").but(
        soft_classes=known, soft_weight=1, task_weight=1, temperature=2
    )
    samples = held_out(study.data)
    earlier = [sample for sample in samples if sample.label in known]
    exams = {
        "old classes": Exam(earlier),
        "old classes, if only those may be answered": Exam(earlier, among=known),
        "new classes": Exam([sample for sample in samples if sample.label in added]),
        "all classes": Exam(samples),
    }
    return Use(study, recipe, exams)


def widened(model: Model, added: tuple[str, ...], data: Data) -> Model:
    """A new class's logit starts as the mean of the old ones, so that it is never the answer."""
    copy = Classifier(OLD, settled(OLD, model, data))
    known = model.classes or ()
    for path in head_paths(copy):
        before = dict(linear_layers(copy.network)[path].named_parameters())
        if model.spec.outputs is None and len(before["weight"]) != len(known):
            raise WorkbenchError(
                f"The old model has {len(before['weight']):,} outputs and {len(known):,} class "
                "names; to be widened, it needs one output for each class."
            )
        head = resize_head(copy.network, path, len(known) + len(added))
        for name, parameter in head.named_parameters():
            rows = before[name][list(model.spec.outputs or range(len(known)))]
            parameter.data = torch.cat([rows, rows.mean(0).expand(len(added), *rows.shape[1:])])
    note = f"Its head was widened here for {listing(added)}."
    wider = copy.model.revised(note, head="trained", classes=(*known, *added), outputs=None)
    return replace(wider, expected_accuracy=None)
