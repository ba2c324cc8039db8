"""The batches of a run. They follow from the recipe alone, so any of them can be made again."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from workbench.data.preprocessing import Preprocessing
from workbench.data.views import as_batch, batch_order, cut_out, diversified, training_view
from workbench.distill.job import Materials
from workbench.distill.objective import CALIBRATION_IMAGES, Lesson, label_weights
from workbench.distill.recipe import FEWEST_COMPARED, Recipe
from workbench.errors import WorkbenchError
from workbench.files import digest
from workbench.measure import team
from workbench.measure.attacks import attacked
from workbench.models.classifier import Classifier
from workbench.names import STUDENT

VIEW_SETTINGS = {"seed", "batch_size", "smallest_crop", "flip", "mixup", "diverse_batches"}
"""The settings of a recipe that decide its batches."""
SMALLEST_BATCH = 8
VIEWS_VERSION = 2
"""Raise it when a view's pixels change, since teachers' outputs and controls are cached by view."""


@dataclass(frozen=True)
class Batch:
    stream: "Stream"
    epoch: int
    index: int
    count: int
    """Of the batches in its epoch."""
    smallest_crop: float
    rows: np.ndarray
    partners: np.ndarray
    share: float
    """Under MixUp, each picture is this much its own row, and the rest its partner's."""
    places: Sequence[int]
    """The places in `rows` that this process takes."""
    change: Tensor | None = None
    """What was done to the student's inputs after the view; the teachers see it too."""
    _rendered: dict[tuple[Preprocessing, int], Tensor] = field(default_factory=dict)

    @property
    def span(self) -> float:
        return 1 / (self.count * self.stream.recipe.epochs)

    @property
    def progress(self) -> float:
        return ((self.epoch - 1) * self.count + self.index) / (
            self.count * self.stream.recipe.epochs
        )

    @property
    def weight(self) -> float:
        """Makes a mean over processes a mean over images, where their parts differ in size."""
        return len(self.places) * team.size() / len(self.rows)

    @cached_property
    def key(self) -> str:
        """The same for any batch of the same pictures and labels."""
        arrays = [one.tolist() for one in (self.rows, self.partners)]
        return digest(
            self.stream.key, self.epoch, self.smallest_crop, self.share, arrays, list(self.places)
        )

    @property
    def labels(self) -> Tensor:
        return self.stream.labels[self.rows[self.places]]

    def lesson(self) -> Lesson:
        """With the labels alone."""
        own, other = (
            self.stream.label_weights(rows)[self.places] for rows in (self.rows, self.partners)
        )
        return Lesson(self.inputs(STUDENT), self.labels, torch.lerp(other, own, self.share))

    def as_shown_to(self, student: Classifier) -> "Batch":
        """With any change that the recipe makes in answer to the student as it is now."""
        if not (strength := self.stream.recipe.attack):
            return self
        student.network.eval()
        clean = self.inputs(STUDENT)
        return replace(self, change=attacked(student, clean, self.labels, strength) - clean)

    def inputs(self, model: str, view: int = 0) -> Tensor:
        """At the model's size and normalisation. The student sees view 0."""
        models = self.stream.materials.models
        preprocessing = models[model].preprocessing
        if (preprocessing, view) not in self._rendered:
            inputs = self._viewed(self.rows, preprocessing, view)
            if self.share < 1:
                inputs.lerp_(self._viewed(self.partners, preprocessing, view), 1 - self.share)
            self._rendered[preprocessing, view] = inputs
        inputs = self._rendered[preprocessing, view]
        if self.change is None:
            return inputs
        return preprocessing.changed_like(inputs, self.change, models[STUDENT].preprocessing)

    def _viewed(self, rows: np.ndarray, preprocessing: Preprocessing, view: int) -> Tensor:
        materials, recipe = self.stream.materials, self.stream.recipe
        samples = [materials.data.train[row] for row in rows[self.places]]
        student = materials.models[STUDENT].preprocessing
        views = [
            training_view(
                one, student, recipe.seed, self.epoch, self.smallest_crop, recipe.flip, view
            )
            for one in samples
        ]
        # The next run with these views finds their crops ready, as far as memory allows.
        key = self.key, rows.tolist(), preprocessing.model_dump(), view
        with materials.crops.lock:
            kept = materials.crops.get(key, disk=False)
        if kept is not None:
            return as_batch(list(map(Image.fromarray, kept["pixels"])), views, preprocessing)
        cut = cut_out(samples, views, preprocessing, materials.pictures)
        if all(isinstance(one, Image.Image) for one in cut):
            with materials.crops.lock:
                materials.crops.put(key, {"pixels": np.stack(cut)}, disk=False)  # type: ignore[arg-type]
        return as_batch(cut, views, preprocessing)


class Stream:
    def __init__(self, materials: Materials, recipe: Recipe) -> None:
        self.materials, self.recipe = materials, recipe
        self.labels = torch.from_numpy(materials.data.label_indices(materials.data.train))
        framing = materials.models[STUDENT].preprocessing.model_dump(
            include={"size", "crop_pct", "crop_mode"}
        )
        self.key = digest(materials.data_digest, framing, recipe.seed, recipe.flip, VIEWS_VERSION)

    def label_weights(self, rows: np.ndarray) -> Tensor:
        """An image's weight lies on its label, or is spread as its soft label says."""
        data = self.materials.data
        weights = label_weights(self.labels[rows], len(data.classes))
        for own, sample in zip(weights, (data.train[row] for row in rows), strict=True):
            if shares := dict(sample.soft_label):
                own[:] = own.sum() * torch.tensor([shares.get(name, 0.0) for name in data.classes])
        return weights

    def batch_size(self, plateaus: int) -> int:
        """Each plateau halves it."""
        stated = self.recipe.batch_size
        return max(min(stated, SMALLEST_BATCH * team.size()), stated >> plateaus)

    def steps_per_epoch(self) -> int:
        return len(batch_order(len(self.labels), self.recipe.batch_size, 0, 0))

    def epoch(self, epoch: int, plateaus: int = 0) -> Iterator[Batch]:
        """Each plateau also halves the smallest crop."""
        recipe = self.recipe
        order = batch_order(len(self.labels), self.batch_size(plateaus), recipe.seed, epoch)
        if len(order[-1]) < team.size():
            raise WorkbenchError(
                f"A batch of {len(order[-1])} can't be shared by {team.size()} processes; "
                "batch_size counts the images of all of them, so raise it."
            )
        # Only the largest batch counts, since an odd small one just teaches a little less.
        if recipe.batch_loss and (part := len(order[0]) // team.size()) < FEWEST_COMPARED:
            raise WorkbenchError(
                f"{recipe.batch_loss!r} compares images, so each process needs 3 or more of a "
                f"batch and would get {part}; raise batch_size, or choose another method."
            )
        if recipe.diverse_batches:
            order = diversified(order, self.labels.numpy(), recipe.seed, epoch)
        crop = max(0.05, recipe.smallest_crop / 2**plateaus)
        for index, rows in enumerate(order):
            share, partners = 1.0, rows
            if recipe.mixup:
                draw = np.random.default_rng([recipe.seed, epoch, index]).beta(
                    recipe.mixup, recipe.mixup
                )
                share, partners = max(draw, 1 - draw), np.roll(rows, 1)
            places = team.share_of(list(range(len(rows))))
            yield Batch(self, epoch, index, len(order), crop, rows, partners, share, places)

    def calibration(self) -> Batch:
        """A seeded batch for fitting projectors, the same in every process."""
        rows = np.concatenate(batch_order(len(self.labels), len(self.labels), self.recipe.seed, 0))
        rows = rows[:CALIBRATION_IMAGES]
        return Batch(
            self, 0, 0, 1, self.recipe.smallest_crop, rows, rows, 1.0, list(range(len(rows)))
        )


def rendered_ahead(
    batches: Iterable[Batch], models: Sequence[str], threads: int
) -> Iterator[Batch]:
    """Decode and crop in other threads while an accelerator works."""

    def render(batch: Batch) -> Batch:
        for model in models:
            batch.inputs(model)
        return batch

    waiting: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            waiting.append(pool.submit(render, batch))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
