"""The measuring pass: each photo is decoded once and goes through each network once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from workbench.data.samples import Picture, Sample
from workbench.data.views import Pictures
from workbench.errors import WorkbenchError
from workbench.formulas.cka import SMALLEST_GROUP, signature
from workbench.formulas.maps import coverage
from workbench.measure.cache import Arrays
from workbench.measure.passes import batches, explain, observe_frozen
from workbench.models.classifier import Classifier
from workbench.models.layouts import Layer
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


def survey(
    subjects: Sequence[Subject],
    samples: Sequence[Sample],
    labels: np.ndarray,
    shared: np.ndarray,
    groups: Sequence[np.ndarray],
    rest: np.ndarray,
    pictures: Pictures,
) -> list[Arrays]:
    """Per subject: `logits`, true-class `heatmaps`, and CKA `signatures` over `groups`.

    `rest` are the images outside the groups, and `shared` is what every model sees of each photo.
    """
    results = [_blank(subject, len(samples)) for subject in subjects]
    signatures: list[list[np.ndarray]] = [[] for _ in subjects]
    chunks = [*groups, *(cka_groups(rest) if len(rest) else [])]
    names = ", ".join(subject.classifier.name for subject in subjects)
    for number, rows in enumerate(track(chunks, f"Measuring {names}")):
        photos = [pictures(samples[row]) for row in rows]
        for subject, result, found in zip(subjects, results, signatures, strict=True):
            wanted = subject.layers if number < len(groups) and len(rows) >= SMALLEST_GROUP else ()
            features = _measure(subject, photos, labels[rows], wanted, result, rows)
            if wanted:
                boxes = subject.boxes[rows]
                found.append(
                    np.stack(
                        [
                            _signature(layer, features[layer.path], boxes, shared[rows])
                            for layer in wanted
                        ]
                    )
                )
    for subject, result, found in zip(subjects, results, signatures, strict=True):
        if not np.isfinite(result["logits"]).all():
            raise WorkbenchError(
                f"{subject.classifier.name} gives NaN or infinite logits on some images; "
                "check its weights and its mean= and std=."
            )
        if found:
            result["signatures"] = np.concatenate(found, axis=1)
    return results


def _blank(subject: Subject, count: int) -> Arrays:
    result = {"logits": np.zeros((count, subject.classifier.output_count), np.float32)}
    if subject.heatmap_layer:
        result["heatmaps"] = np.zeros((count, *subject.heatmap_layer.grid), np.float32)
    return result


def _measure(
    subject: Subject,
    photos: list[Picture],
    labels: np.ndarray,
    layers: Sequence[Layer],
    result: Arrays,
    rows: np.ndarray,
) -> dict[str, list[Tensor]]:
    classifier = subject.classifier
    features: dict[str, list[Tensor]] = {layer.path: [] for layer in layers}
    for part in batches(range(len(rows)), classifier.batch_size):
        inputs = classifier.preprocessing([photos[index] for index in part])
        if subject.heatmap_layer:
            targets = torch.from_numpy(labels[part])
            outputs, maps = explain(classifier, inputs, targets, subject.heatmap_layer, also=layers)
            result["heatmaps"][rows[part]] = maps.cpu().numpy()
        else:
            outputs = observe_frozen(classifier, inputs, layers)
        result["logits"][rows[part]] = outputs.logits.cpu().numpy()
        for layer in layers:
            features[layer.path].append(layer.as_tokens(outputs.features[layer.path]).mT)
    return features


def _signature(
    layer: Layer, parts: list[Tensor], boxes: np.ndarray, shared: np.ndarray
) -> np.ndarray:
    """Cells count by how much of them lies in the part of the photo that every model saw."""
    features = torch.cat(parts)
    features -= features.mean(0)
    if not np.array_equal(boxes, shared):
        weights = torch.from_numpy(coverage(boxes, shared, layer.grid)).sqrt().to(features)
        features[:, layer.prefix : layer.prefix + layer.cells] *= weights.flatten(1)[..., None]
    return signature(features.flatten(1)).numpy()
