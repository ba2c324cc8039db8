"""New classes without forgetting (Li and Hoiem, 2016): the old model teaches the old classes."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from torch.nn import functional

from workbench.data.loading import load_data
from workbench.data.samples import Data
from workbench.data.splits import stratified_sample, with_validation
from workbench.distill.suggestion import suggested_rate
from workbench.errors import WorkbenchError, listing
from workbench.files import PathLike
from workbench.measure.alignment import settled
from workbench.measure.evidence import Evidence
from workbench.measure.head_fitting import head_inputs, head_paths
from workbench.measure.surgery import with_offsets
from workbench.models.classifier import Classifier
from workbench.models.heads import linear_layers, resize_head
from workbench.models.loading import ModelSource, as_model
from workbench.models.model import Model
from workbench.names import STUDENT
from workbench.study import Study
from workbench.uses.use import Exam, Use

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
    lacks_old = any(
        set(known).isdisjoint(one.label for one in part) for part in (split.val, split.held_out)
    )
    faults = {
        "The old model's outputs have no names; give load_model its classes=.": not known,
        "The old model knows every class of the data; add images of new ones.": not added,
        f"A held-out split has no image of an old class ({listing(known)}), so forgetting can't "
        "be measured; add some, or name numbered labels with load_data's classes=.": lacks_old,
    }
    if fault := next((fault for fault, applies in faults.items() if applies), None):
        raise WorkbenchError(fault)
    wider = widened(model, added, split)
    everything = replace(split, classes=(*known, *added), order="stated")
    unchanged = Study(everything, {OLD: wider}, wider, seed=seed, runs=runs)
    study = unchanged.with_student(imprinted(unchanged.evidence, len(known)))
    recipe = study.suggested_recipe(preset="soft-labels").but(
        soft_classes=known,
        soft_weight=1,
        task_weight=1,
        temperature=2,
        frozen_norms=True,
        learning_rate=suggested_rate(study.evidence, afresh=True),
    )
    samples = study.data.held_out
    earlier = [sample for sample in samples if sample.label in known]
    exams = {
        "old classes": Exam(earlier),
        "old classes, if only those may be answered": Exam(earlier, among=known),
        "new classes": Exam([sample for sample in samples if sample.label in added]),
        "all classes": Exam(samples),
    }
    return Use(study.with_recipe(recipe), exams, partial(rebalanced, added))


def imprinted(evidence: Evidence, known: int) -> Model:
    """A new class's weights point at its images' mean features (Qi, Brown and Lowe, 2018).

    From equal weights, a short run would hardly learn the new classes at all.
    """
    student = Classifier(STUDENT, evidence.model(STUDENT).model)
    paths, train = head_paths(student), evidence.training_sample
    labels = torch.from_numpy(evidence.data.label_indices(train))
    everything = stratified_sample(evidence.samples, evidence.sample_size, evidence.seed)
    with evidence.lock:
        own, usual = (
            head_inputs(student, paths, one, evidence.pictures) for one in (train, everything)
        )
    for path in paths:
        head, centre = linear_layers(student.network)[path], torch.tensor(usual[path].mean(0))
        rows = head.weight.flatten(1)
        length = (rows[:known] - rows[:known].mean(0)).norm(dim=1).mean().item()
        for label in labels[labels >= known].unique().tolist():
            mean = torch.from_numpy(own[path])[labels == label].mean(0)
            step = length * functional.normalize(mean - centre, dim=0)
            head.weight.data[label] += step.to(head.weight).view_as(head.weight[label])
            if head.bias is not None:
                head.bias.data[label] -= (step @ centre).item()
    return student.model


def rebalanced(added: tuple[str, ...], evidence: Evidence) -> Classifier:
    """One offset on the new classes' logits, by log loss on validation (after Wu et al., 2019).

    Having trained on little else, a student answers with a new class whatever it sees.
    """
    student, is_new = evidence.model(STUDENT), np.isin(evidence.classes, added)
    logits, labels = evidence.logits(STUDENT).astype(float), evidence.labels

    def loss(offset: float) -> float:
        return -log_softmax(logits + offset * is_new, 1)[evidence.every_row, labels].mean()

    reach = float(np.ptp(logits))
    offset = minimize_scalar(loss, bounds=(-reach, reach)).x
    with evidence.lock:
        return with_offsets(student, offset * is_new) or student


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
