"""The teachers' part of each lesson, computed once for each batch of views."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from workbench.cache import DISK_BYTES
from workbench.data.samples import Sample
from workbench.data.views import Pictures, View, viewed
from workbench.distill.batches import Batch
from workbench.distill.job import Materials, Plan
from workbench.distill.objective import Lesson, label_weights
from workbench.distill.readings import Pair, Pass, Tap
from workbench.distill.recipe import Recipe
from workbench.measure.passes import known_or_predicted
from workbench.models.classifier import Classifier
from workbench.models.devices import best_device
from workbench.names import STUDENT

Outputs = dict[Tap | None, Tensor]
"""A teacher's readings by tap, and its logits under None."""

BUDGET_BYTES = DISK_BYTES // 2


@torch.no_grad()
def consult(teacher: Classifier, inputs: Tensor, labels: Tensor, taps: Sequence[Tap]) -> Outputs:
    """In batches of the size that suits the network."""
    parts: list[Outputs] = []
    teacher = teacher.quick(tap.layer.path for tap in taps)
    for images, known in zip(teacher.parts(inputs), teacher.parts(labels), strict=True):
        seen = Pass(teacher, images, taps)
        classes = known_or_predicted(known, seen.logits)
        parts.append({None: seen.logits.detach(), **{tap: seen.read(tap, classes) for tap in taps}})
    return {key: torch.cat([part[key] for part in parts]).contiguous() for key in parts[0]}


def taught(
    lesson: Lesson,
    recipe: Recipe,
    pairs: Sequence[Pair],
    ask: Callable[[str, int, list[Tap]], Outputs],
    views: int = 1,
) -> Lesson:
    """The lesson with the teachers' part. `ask` takes a teacher's name, a view and its taps."""
    if not recipe.uses_teachers:
        return lesson
    logits = []
    readings: dict[Tap, Tensor] = {}
    for name in recipe.teachers:
        taps = list(dict.fromkeys(pair.source for pair in pairs if pair.source.model == name))
        found = [ask(name, view, [] if view else taps) for view in range(views)]
        logits.append(torch.stack([outputs[None] for outputs in found]))
        readings |= {tap: found[0][tap] for tap in taps}
    return replace(lesson, logits=torch.stack(logits), readings=readings)


def held_out_lesson(
    plan: Plan,
    model: Callable[[str], Classifier],
    samples: Sequence[Sample],
    labels: np.ndarray,
    pictures: Pictures,
) -> Lesson:
    """On the student's evaluation crops. As in training, the teachers see those very crops."""
    student, photos, known = (
        model(STUDENT),
        pictures.of(samples),
        torch.tensor(labels),
    )
    views = [View(student.preprocessing.box(sample), mirrored=False) for sample in samples]

    def ask(name: str, view: int, taps: list[Tap]) -> Outputs:
        own = model(name).preprocessing
        is_same_crop = [own.box(sample) for sample in samples] == [one.box for one in views]
        return consult(
            model(name), own(photos) if is_same_crop else viewed(photos, views, own), known, taps
        )

    lesson = Lesson(
        student.preprocessing(photos), known, label_weights(known, student.output_count)
    )
    return taught(lesson, plan.recipe, plan.pairs, ask)


class Teaching:
    def __init__(self, materials: Materials, plan: Plan) -> None:
        self._materials, self._plan, self._device = materials, plan, best_device()
        recipe = plan.recipe
        images = len(materials.data.train) * recipe.epochs
        logit_bytes = 4 * len(materials.data.classes) * len(recipe.teachers) * recipe.teacher_views
        taps = {
            *(pair.source for pair in plan.pairs if pair.source.model != STUDENT),
            *plan.later_taps,
        }
        sizes: dict[Tap | None, int] = {None: logit_bytes}
        sizes |= {
            tap: tap.bytes_per_image
            for tap in sorted(taps, key=lambda tap: (tap.bytes_per_image, repr(tap)))
        }
        # An output is kept for the whole run or not at all: a part would be evicted before its use.
        self._kept: list[Tap | None] = []
        room = 0 if recipe.attack else BUDGET_BYTES  # what it shows depends on the student
        for output, size in sizes.items():
            room -= size * images
            self._kept += [output] * (room >= 0)

    def lesson(self, batch: Batch) -> Lesson:
        def ask(name: str, view: int, taps: list[Tap]) -> Outputs:
            return self._recalled(name, batch, view, taps) or self._computed(
                name, batch, view, taps
            )

        recipe = self._plan.recipe
        return taught(batch.lesson(), recipe, self._plan.pairs, ask, recipe.teacher_views)

    @property
    def keeps_all(self) -> bool:
        """Whether all that this run wants of its teachers fits in the cache."""
        wanted = {pair.source for pair in self._plan.pairs if pair.source.model != STUDENT}
        return {None, *wanted} <= set(self._kept)

    def has(self, name: str, batch: Batch) -> bool:
        """Whether the cache holds all that this run wants of a teacher for the batch."""
        wanted = [(0, pair.source) for pair in self._plan.pairs if pair.source.model == name]
        keys = [
            self._key(name, batch, *one)
            for one in (*wanted, (self._plan.recipe.teacher_views - 1, None))
        ]
        return self.keeps_all and all(map(self._materials.lesson_cache.has, keys))

    def _key(self, name: str, batch: Batch, view: int, tap: Tap | None) -> list[object]:
        output = tap and (tap.layer.path, tap.reading)
        return [self._materials.fingerprints[name], self._device.type, batch.key, view, output]

    def _recalled(self, name: str, batch: Batch, view: int, taps: list[Tap]) -> Outputs | None:
        outputs: Outputs = {}
        for tap in (*taps, None):
            stored = tap in self._kept and self._materials.lesson_cache.get(
                self._key(name, batch, view, tap)
            )
            if not stored:
                return None
            outputs[tap] = torch.tensor(stored["values"], device=self._device)
        return outputs

    def _computed(self, name: str, batch: Batch, view: int, taps: list[Tap]) -> Outputs:
        later = [tap for tap in self._kept if tap and tap.model == name and not view]
        teacher = self._materials.frozen(name)
        outputs = consult(
            teacher, batch.inputs(name, view), batch.labels, list(dict.fromkeys(taps + later))
        )
        for tap in outputs.keys() & self._kept:
            values = outputs[tap].cpu().numpy().copy()
            self._materials.lesson_cache.put(self._key(name, batch, view, tap), {"values": values})
        return outputs
