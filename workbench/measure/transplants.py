"""Moving a part of one picture to another, to see whether a model's answer goes with it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from workbench.cache import Arrays
from workbench.data.samples import Sample
from workbench.data.views import View, viewed
from workbench.measure.evidence import Evidence
from workbench.measure.passes import observe_frozen
from workbench.models.classifier import Classifier
from workbench.models.taps import differentiable

CELLS, WINDOW = 16, 4
"""A patch is a quarter of the picture's side, and is placed to a sixteenth."""


def decisive_patches(evidence: Evidence, model: Classifier, samples: Sequence[Sample]) -> Arrays:
    """The model's `answers`, and the `corners` (top, left in cells) of the patch each rests on.

    It goes by gradient × input: a heatmap of 3×3 cells could not place a small mark.
    """

    def compute() -> Arrays:
        answers, corners = [], []
        for part in _inputs(evidence, model, model, samples).split(model.batch_size):
            with differentiable():
                inputs = part.clone().requires_grad_()
                logits = model(inputs)
                top = logits.max(1)
                score = (top.values - logits.mean(1)).sum()
                gradient = torch.zeros_like(inputs)
                if score.requires_grad:
                    (gradient,) = torch.autograd.grad(score, inputs, materialize_grads=True)
            heat = gradient * (part - part.mean((2, 3), keepdim=True))
            cells = functional.adaptive_avg_pool2d(heat.sum(1, keepdim=True), CELLS).relu()
            best = functional.avg_pool2d(cells, WINDOW, 1).flatten(1).argmax(1)
            corners.append(np.stack(np.divmod(best.numpy(), CELLS - WINDOW + 1), 1))
            answers.append(top.indices.cpu().numpy())
        return {"answers": np.concatenate(answers), "corners": np.concatenate(corners)}

    return evidence.measure("patches", model, samples, compute)


def patch_box(model: Classifier, sample: Sample, corner: np.ndarray) -> list[float]:
    """In the photo."""
    box = np.array(model.preprocessing.box(sample))
    start, cell = box[:2], (box[2:] - box[:2]) / CELLS
    return [*(start + corner[::-1] * cell), *(start + (corner[::-1] + WINDOW) * cell)]


def answers_after(
    evidence: Evidence,
    model: Classifier,
    student: Classifier,
    samples: Sequence[Sample],
    hosts: np.ndarray | None = None,
) -> np.ndarray:
    """The model's answers, on the student's view, once the student's decisive patches are moved.

    Without `hosts`, each loses its patch. With them, the patch goes on its host, which is faded and
    has lost its own.
    """

    def compute() -> Arrays:
        donors = _inputs(evidence, model, student, samples)
        corners = decisive_patches(evidence, student, samples)["corners"]
        rows = np.arange(len(samples)) if hosts is None else hosts
        altered = donors[rows]
        for picture, corner in zip(altered, corners[rows], strict=True):
            _blank(picture, corner)
        if hosts is not None:
            altered = (altered + altered.mean(0)) / 2
            for picture, donor, corner in zip(altered, donors, corners, strict=True):
                picture[_window(picture, corner)] = donor[_window(picture, corner)]
        return {"answers": observe_frozen(model, altered).logits.argmax(1).cpu().numpy()}

    name = f"transplants {student.fingerprint} {None if hosts is None else hosts.tolist()}"
    return evidence.measure(name, model, samples, compute)["answers"]


def _inputs(
    evidence: Evidence, model: Classifier, student: Classifier, samples: Sequence[Sample]
) -> Tensor:
    views = [View(student.preprocessing.box(sample), False) for sample in samples]
    return viewed(evidence.pictures.of(samples), views, model.preprocessing)


def _window(picture: Tensor, corner: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    spans = (
        slice(max(0, start - margin) * side // CELLS, -(-(start + WINDOW + margin) * side // CELLS))
        for start, side in zip(corner.tolist(), picture.shape[1:], strict=True)
    )
    return (slice(None), *spans)


def _blank(picture: Tensor, corner: np.ndarray) -> None:
    """With the median colour around it, since a black or grey square is a mark of its own."""
    around = picture[_window(picture, corner, 2)].flatten(1).median(1).values
    picture[_window(picture, corner)] = around[:, None, None]
