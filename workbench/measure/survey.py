"""The measuring pass: each photo is decoded once and goes through each network once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from workbench.cache import Arrays
from workbench.data.samples import Sample
from workbench.data.views import Pictures
from workbench.errors import WorkbenchError
from workbench.formulas.cka import SMALLEST_GROUP
from workbench.measure import team
from workbench.measure.group_features import GroupFeatures
from workbench.measure.passes import Explainable, observe_frozen
from workbench.measure.tallies import Batched, task_loss
from workbench.models.classifier import Classifier
from workbench.models.layouts import Layer
from workbench.models.taps import hooked
from workbench.progress import track

GROUP_SIZE = 16


def cka_groups(order: np.ndarray) -> list[np.ndarray]:
    """Fixed groups of nearly equal size; they depend on the images alone."""
    return np.array_split(order, -(-len(order) // GROUP_SIZE))


@dataclass(frozen=True)
class Subject:
    """A network to survey, and the part of each photo that it sees."""

    classifier: Classifier
    boxes: np.ndarray
    heatmap_layer: Layer | None
    layers: Sequence[Layer]
    gradients: Batched | None = None
    """Is lent the forward pass on the images that it wants."""


def survey(
    subjects: Sequence[Subject],
    samples: Sequence[Sample],
    labels: np.ndarray,
    shared: np.ndarray,
    groups: Sequence[np.ndarray],
    rest: np.ndarray,
    pictures: Pictures,
) -> list[Arrays]:
    """Per subject: `logits`, `heatmaps` and `own heatmaps`, and CKA `signatures` over `groups`.

    The two kinds of heatmap are the Grad-CAMs of the true class and of the network's answer.
    `rest` are the images outside the groups, and `shared` is what every model sees of each photo.
    """
    chunks = [(rows, len(rows) >= SMALLEST_GROUP) for rows in groups]
    chunks += [(rows, False) for rows in (cka_groups(rest) if len(rest) else [])]
    results = [_blank(subject, len(samples)) for subject in subjects]
    signatures: list[list[np.ndarray]] = [[] for _ in subjects]
    features = [GroupFeatures(subject.layers, GROUP_SIZE) for subject in subjects]
    names = ", ".join(subject.classifier.name for subject in subjects)
    for rows, is_group in track(team.turns_of(chunks), f"Measuring {names}"):
        photos = pictures.of([samples[row] for row in rows])
        inputs: dict[str, Tensor] = {}
        for subject, result, found, held in zip(
            subjects, results, signatures, features, strict=True
        ):
            own = subject.classifier.preprocessing
            if (key := own.model_dump_json()) not in inputs:
                inputs[key] = own(photos)
            _measure(subject, inputs[key], labels[rows], held if is_group else None, result, rows)
            if is_group and subject.layers:
                found.append(held.signatures(subject.boxes[rows], shared[rows]))
    for subject, result, found in zip(subjects, results, signatures, strict=True):
        result.update({key: team.summed(values) for key, values in result.items()})
        if not np.isfinite(result["logits"]).all():
            raise WorkbenchError(
                f"{subject.classifier.name} gives NaN or infinite logits on some images; "
                "check its weights and its mean= and std=."
            )
        if found := team.in_turn(found):
            result["signatures"] = np.concatenate(found, axis=1)
    return results


def _blank(subject: Subject, count: int) -> Arrays:
    result = {"logits": np.zeros((count, subject.classifier.output_count), np.float32)}
    if subject.heatmap_layer:
        for kind in ("heatmaps", "own heatmaps"):
            result[kind] = np.zeros((count, *subject.heatmap_layer.grid), np.float32)
    return result


def _measure(
    subject: Subject,
    images: Tensor,
    labels: np.ndarray,
    features: GroupFeatures | None,
    result: Arrays,
    rows: np.ndarray,
) -> None:
    layer, held = subject.heatmap_layer, features or GroupFeatures((), 0)
    quick = subject.classifier.quick([*held.layers, *([layer.path] if layer else [])])

    def forward(classifier: Classifier, part: slice) -> Tensor:
        with hooked(classifier.network, held.layers, partial(held.keep, part.start)):
            seen = (
                Explainable(classifier, images[part], layer)
                if layer
                else observe_frozen(classifier, images[part])
            )
        result["logits"][rows[part]] = seen.logits.cpu().numpy()
        if not isinstance(seen, Explainable):
            return seen.logits
        known, answers = torch.from_numpy(labels[part]), seen.logits.argmax(1).cpu()
        result["heatmaps"][rows[part]] = maps = seen.gradcam(known).numpy()
        is_right = torch.equal(known, answers)
        result["own heatmaps"][rows[part]] = maps if is_right else seen.gradcam(answers).numpy()
        return seen.differentiable_logits

    def losses(part: slice, _: np.ndarray) -> dict[str, Tensor]:
        return task_loss(forward(subject.classifier, part), labels[part])

    gradients = subject.gradients if layer else None
    size = gradients.size if gradients else quick.batch_size
    for part in (slice(start, start + size) for start in range(0, len(rows), size)):
        if not (gradients and gradients.take(rows[part], partial(losses, part))):
            forward(quick, part)
