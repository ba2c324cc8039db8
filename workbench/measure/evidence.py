"""The data, the models and the cache. It measures lazily, and only once."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from workbench.cache import Arrays, Cache
from workbench.data.samples import Data, Picture, Sample
from workbench.data.splits import stratified_order, stratified_sample
from workbench.data.views import Pictures
from workbench.errors import WorkbenchError, unknown
from workbench.files import digest
from workbench.formulas.maps import overlap
from workbench.measure import team
from workbench.measure.passes import logit_batches
from workbench.measure.survey import Subject, cka_groups, survey
from workbench.measure.tallies import Batched
from workbench.models.classifier import Classifier
from workbench.models.layouts import Layer
from workbench.names import STUDENT
from workbench.progress import progress

Rows = int | Sequence[int] | np.ndarray
MOST_FEATURE_BYTES = 32 * 1024**2
"""Per image. Beyond it the survey holds stages alone, and blocks take a pass of their own."""


class Evidence:
    def __init__(
        self,
        data: Data,
        models: Mapping[str, Classifier],
        seed: int,
        sample_size: int,
        cache: Cache,
        pictures: Pictures,
    ) -> None:
        self.data, self.models, self.seed, self.sample_size = data, dict(models), seed, sample_size
        self.cache, self.pictures = cache, pictures
        self.teachers = [name for name in models if name != STUDENT]
        self.classes = data.classes
        self.samples = data.val
        self.labels = data.label_indices(data.val)
        self.every_row = np.arange(len(data.val))
        self.lock = cache.lock

    def model(self, name: str) -> Classifier:
        if name not in self.models:
            raise unknown("model called", name, self.models)
        return self.models[name]

    def but(self, models: Mapping[str, Classifier], val: tuple[Sample, ...] = ()) -> "Evidence":
        """With these models, and any other images in place of validation."""
        data = replace(self.data, val=val or self.data.val)
        return Evidence(data, models, self.seed, self.sample_size, self.cache, self.pictures)

    def names(self, names: Sequence[str] | None) -> list[str]:
        """Every model, unless some are named."""
        chosen = [names] if isinstance(names, str) else names or self.models
        return [self.model(name).name for name in chosen]

    def teacher(self, name: str | None) -> str:
        """The first teacher, unless another is named."""
        if name is not None and name not in self.teachers:
            raise unknown("teacher called", name, self.teachers)
        return self.teachers[0] if name is None else name

    def layer(self, name: str, path: str | None) -> Layer:
        """A layer by its module path; by default, the one that heatmaps are drawn at."""
        with self.lock:
            anatomy = self.model(name).anatomy
            return anatomy.heatmap_layer if path is None else anatomy[path]

    def stages(self, name: str) -> list[Layer]:
        with self.lock:
            return self.model(name).anatomy.stages

    def rows(self, images: Rows) -> np.ndarray:
        rows = np.atleast_1d(np.asarray(images))
        if rows.dtype == bool and rows.shape == self.labels.shape:
            rows = np.flatnonzero(rows)
        if (
            rows.ndim != 1
            or not len(rows)
            or rows.dtype.kind not in "iu"
            or not 0 <= rows.min() <= rows.max() < len(self.samples)
        ):
            raise WorkbenchError(
                f"Images are given by their rows in study.images; give one or more whole numbers "
                f"from 0 to {len(self.samples) - 1}."
            )
        return rows.astype(np.int64)

    @cached_property
    def order(self) -> np.ndarray:
        """The rows in a seeded order; a costly measure takes the first so many."""
        return stratified_order(self.samples, self.seed)

    def photos(self, rows: Sequence[int] | np.ndarray) -> list[Picture]:
        return self.pictures.of([self.samples[row] for row in rows])

    def inputs(self, name: str, rows: Sequence[int] | np.ndarray) -> Tensor:
        return self.model(name).preprocessing(self.photos(rows))

    @cached_property
    def boxes(self) -> dict[str, np.ndarray]:
        """What each model sees of each photo."""
        return {
            name: np.array([model.preprocessing.box(sample) for sample in self.samples])
            for name, model in self.models.items()
        }

    @cached_property
    def shared_boxes(self) -> np.ndarray:
        """What every model sees of each photo, which is where they are compared."""
        return overlap(*self.boxes.values()).clip(0, 1)

    @cached_property
    def _content(self) -> str:
        return digest([sample.digest for sample in self.samples], self.labels.tolist(), self.seed)

    @cached_property
    def comparison(self) -> str:
        """A key for where and on how many images the models are compared."""
        return digest(self.shared_boxes.tolist(), self.sample_size)

    def _key(self, measure: str, names: Sequence[str], *settings: Any) -> list[Any]:
        return [measure, self._content, [self.model(name).fingerprint for name in names], settings]

    def remember(
        self,
        measure: str,
        names: Sequence[str],
        settings: Any,
        compute: Callable[[], Arrays],
        disk: bool = True,
    ) -> Arrays:
        """What `compute` gives for these models on the validation images, computed once."""
        with self.lock:
            return self.cache.remember(self._key(measure, names, settings), compute, disk)

    def surveys(self, *names: str, gradients: Mapping[str, Batched] = {}) -> list[Arrays]:
        """Logits, default heatmaps and CKA signatures. Models named together share one pass."""
        with self.lock:
            keys = {name: self._survey_key(name) for name in names}
            found = {name: self.cache.get(key) for name, key in keys.items()}
            lacking = team.gathered([name for name in keys if found[name] is None])
            if pending := [name for name in keys if name in lacking]:
                subjects = [
                    replace(self._subject(name), gradients=gradients.get(name)) for name in pending
                ]
                results = self._survey(subjects, self.order[self.sample_size :])
                for name, result in zip(pending, results, strict=True):
                    found[name] = self.cache.put(keys[name], result)
            return [arrays for name in names if (arrays := found[name])]

    def is_surveyed(self, name: str) -> bool:
        with self.lock:
            return self.cache.get(self._survey_key(name)) is not None

    def _survey_key(self, name: str) -> list[Any]:
        return self._key("survey", [name], self.comparison)

    def signatures(self, name: str, layers: Sequence[Layer]) -> np.ndarray:
        """A CKA signature for each layer; those of stages and blocks come with the survey."""
        known = self._subject(name).layers
        if all(layer in known for layer in layers):
            return self.surveys(name)[0]["signatures"][[known.index(layer) for layer in layers]]

        def measure() -> Arrays:
            subject = Subject(self.model(name), self.boxes[name], None, layers)
            return {"signatures": self._survey([subject], self.order[:0])[0]["signatures"]}

        settings = (self.comparison, [layer.path for layer in layers])
        return self.remember("signatures", [name], settings, measure)["signatures"]

    def _subject(self, name: str) -> Subject:
        with suppress(WorkbenchError):  # a network without a grid still has logits
            with self.lock:
                anatomy = self.model(name).anatomy
                layers = list(dict.fromkeys(anatomy.stages + anatomy.blocks))
            if 4 * sum(layer.channels * layer.cells for layer in layers) > MOST_FEATURE_BYTES:
                layers = anatomy.stages
            return Subject(self.model(name), self.boxes[name], self.layer(name, None), layers)
        return Subject(self.model(name), self.boxes[name], None, ())

    def _survey(self, subjects: Sequence[Subject], rest: np.ndarray) -> list[Arrays]:
        groups = cka_groups(self.order[: self.sample_size])
        return survey(
            subjects, self.samples, self.labels, self.shared_boxes, groups, rest, self.pictures
        )

    def logits(self, name: str) -> np.ndarray:
        with self.lock:
            glimpsed = not self.is_surveyed(name) and self._glimpsed(name, self.every_row)
            return (glimpsed or self.surveys(name)[0])["logits"]

    def glimpse(self, name: str, rows: np.ndarray) -> Arrays:
        """The survey's logits and heatmaps for some rows, without waiting for the others or CKA."""
        if not len(rows) or self.is_surveyed(name):
            found = self.surveys(name)[0]
            return {key: values[rows] for key, values in found.items() if key != "signatures"}

        def measure() -> Arrays:
            subject = replace(self._subject(name), layers=())
            samples, every = [self.samples[row] for row in rows], np.arange(len(rows))
            boxes = self.shared_boxes[rows]
            return survey([subject], samples, self.labels[rows], boxes, [], every, self.pictures)[0]

        is_all = np.array_equal(rows, self.every_row)
        return self.remember("glimpse", [name], digest(rows.tolist()), measure, disk=is_all)

    def has_seen(self, name: str, rows: np.ndarray) -> bool:
        """Whether `glimpse` would run no network."""
        with self.lock:
            return self._glimpsed(name, rows) is not None or self.is_surveyed(name)

    def _glimpsed(self, name: str, rows: np.ndarray) -> Arrays | None:
        return self.cache.get(self._key("glimpse", [name], digest(rows.tolist())))

    def predicted(self, name: str) -> np.ndarray:
        return self.logits(name).argmax(1)

    def correct(self, name: str) -> np.ndarray:
        return self.predicted(name) == self.labels

    @cached_property
    def training_sample(self) -> list[Sample]:
        """Labelled training images in a seeded order; a measure takes the first so many."""
        labelled = [sample for sample in self.data.train if sample.label is not None]
        return list(stratified_sample(labelled, self.sample_size, self.seed))

    def measure(
        self,
        measure: object,
        classifier: Classifier,
        samples: Sequence[Sample],
        compute: Callable[[], Arrays],
    ) -> Arrays:
        """As `remember`, for any images and any classifier, such as an altered copy."""
        with self.lock:
            key = [measure, classifier.fingerprint, [sample.digest for sample in samples]]
            return self.cache.remember(key, compute)

    def logits_on(self, classifier: Classifier, samples: Sequence[Sample]) -> np.ndarray:
        def compute() -> Arrays:
            parts: list[Tensor] = []
            with progress(f"Measuring {classifier.name}") as report:
                for logits in logit_batches(classifier, samples, self.pictures):
                    parts.append(logits)
                    report(len(parts) * classifier.batch_size / len(samples))
            return {"logits": torch.cat(parts).numpy()}

        return self.measure("logits", classifier, samples, compute)["logits"]
