"""What training shows. A view depends only on (seed, image, epoch), an order on (seed, epoch)."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from workbench.data.decoding import ImageFile
from workbench.data.preprocessing import Box, Preprocessing
from workbench.data.samples import Picture, Sample
from workbench.data.threads import in_threads
from workbench.errors import WorkbenchError, first_line


@dataclass(frozen=True)
class View:
    box: Box
    mirrored: bool


def training_view(
    sample: Sample,
    student: Preprocessing,
    seed: int,
    epoch: int,
    smallest_crop: float,
    flip: bool,
    number: int = 0,
) -> View:
    """A random crop in the proportions that the student is evaluated in; `number` gives others."""
    draw = Random(f"{seed} {sample.digest} {epoch} {number}")
    left, top, right, bottom = student.box(sample)
    zoom = draw.uniform(smallest_crop, 1) ** 0.5 / (1 if sample.cropped else student.crop_pct)
    width, height = (right - left) * zoom, (bottom - top) * zoom
    left, top = draw.random() * (1 - width), draw.random() * (1 - height)
    return View((left, top, left + width, top + height), flip and draw.random() < 0.5)


def reduction_for(sample: Sample, view: View, model: Preprocessing) -> int:
    """The power of two by which the photo can shrink, and still be twice as fine as the view."""
    left, top, right, bottom = view.box
    across, down = (right - left) * sample.size[0], (bottom - top) * sample.size[1]
    spare = min(across / model.size[1], down / model.size[0]) / 2
    return 1 << max(0, int(spare).bit_length() - 1)


def batch_order(count: int, batch_size: int, seed: int, epoch: int) -> list[np.ndarray]:
    """Batches of nearly equal size, so that batch norm never meets a last batch of one."""
    order = np.random.default_rng([seed, epoch]).permutation(count)
    return np.array_split(order, max(1, min(-(-count // batch_size), count // 2)))


def diversified(
    order: list[np.ndarray], labels: np.ndarray, seed: int, epoch: int
) -> list[np.ndarray]:
    """Each batch with images added until it has three classes, or all if there are fewer."""
    draw, classes = np.random.default_rng([seed, epoch, 1]), np.unique(labels[labels >= 0])
    filled = []
    for rows in order:
        absent = np.setdiff1d(classes, labels[rows])
        lacking = max(0, min(3, len(classes)) - (len(classes) - len(absent)))
        added = [
            draw.choice(np.flatnonzero(labels == label))
            for label in draw.permutation(absent)[:lacking]
        ]
        filled.append(np.array([*rows, *added]))
    return filled


def viewed(pictures: Sequence[Picture], views: Sequence[View], model: Preprocessing) -> Tensor:
    """One crop of each picture, at a model's own size and normalisation."""
    return as_batch(in_threads(model.cut, pictures, [view.box for view in views]), views, model)


def as_batch(cut: Sequence[Picture], views: Sequence[View], model: Preprocessing) -> Tensor:
    batch = model.normalise(cut)
    mirrored = torch.tensor([view.mirrored for view in views])
    batch[mirrored] = batch[mirrored].flip(-1)
    return batch


def cut_out(
    samples: Sequence[Sample], views: Sequence[View], model: Preprocessing, pictures: "Pictures"
) -> list[Picture]:
    """The views' crops, from photos that are decoded no larger than they need to be."""
    reductions = [reduction_for(*pair, model) for pair in zip(samples, views, strict=True)]
    return in_threads(model.cut, pictures.of(samples, reductions), [view.box for view in views])


class Pictures:
    """Decodes samples, and keeps what fits in a budget so that they are decoded once."""

    def __init__(self, budget_bytes: int) -> None:
        self._room = budget_bytes
        self._kept: dict[tuple[str, int], Picture] = {}

    def __call__(self, sample: Sample, reduction: int = 1) -> Picture:
        """Only a file is ever reduced."""
        source = sample.source
        key = sample.digest, reduction if isinstance(source, ImageFile) else 1
        if key in self._kept:
            return self._kept[key]
        try:
            picture = (
                source.picture(reduction) if isinstance(source, ImageFile) else source.picture()
            )
        except OSError as error:
            raise WorkbenchError(
                f"{sample.name!r} can no longer be read ({first_line(error)}); load the data again."
            ) from None
        pixels = sample.size[0] * sample.size[1] // key[1] ** 2
        if (cost := pixels * (4 if isinstance(picture, Image.Image) else 12)) <= self._room:
            self._room -= cost
            self._kept[key] = picture
        return picture

    def of(self, samples: Sequence[Sample], reductions: Sequence[int] = ()) -> list[Picture]:
        """Files are decoded side by side; a dataset's items are read under the global seeds."""
        wanted = samples, reductions or [1] * len(samples)
        is_slow = all(isinstance(one.source, ImageFile) for one in samples) and any(
            (one.digest, reduction) not in self._kept
            for one, reduction in zip(*wanted, strict=True)
        )
        return in_threads(self, *wanted) if is_slow else list(map(self, *wanted))
