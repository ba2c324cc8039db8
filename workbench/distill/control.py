"""A run's control: the same start, views and steps, with the labels alone.

It trains in step with the run, on the same rendered batches. If an equal control is in the cache it
doesn't train at all, unless the run then leaves its planned course.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from workbench.cache import Arrays
from workbench.distill.batches import VIEW_SETTINGS, Batch, Stream
from workbench.distill.examination import Examination
from workbench.distill.learner import Learner
from workbench.distill.objective import Objective
from workbench.distill.schedules import Phase
from workbench.distill.soft_targets import SoftTargets
from workbench.measure import team
from workbench.models.classifier import Classifier
from workbench.models.devices import best_device
from workbench.models.model import Model, copy_of_weights

Course = list[tuple[int, int]]
"""For each epoch: the plateaus before it, and the steps taken in it."""

LABELS_ONLY = Phase(0, 0, 1, None)
SETTINGS = VIEW_SETTINGS | {
    "afresh",
    "frozen_norms",
    "epochs",
    "learning_rate",
    "weight_decay",
    "clip_norm",
}


@dataclass(frozen=True)
class Result:
    weights: dict[str, Tensor]
    answers: dict[str, np.ndarray]
    """By split."""
    was_reused: bool


def planned_course(stream: Stream) -> Course:
    return [(0, stream.steps_per_epoch())] * stream.recipe.epochs


def stored_control(stream: Stream, course: Course) -> Arrays | None:
    return team.by_leader(lambda: stream.materials.cache.get(control_key(stream, course)))


def control_key(stream: Stream, course: Course) -> list[object]:
    recipe, materials = stream.recipe, stream.materials
    return [
        "control",
        materials.training_fingerprint,
        stream.key,
        materials.data_digest,
        recipe.model_dump(include=SETTINGS),
        recipe.weight_schedule == "four-stage",  # which has its own rates and clipping
        course,
        (torch.__version__, best_device().type, team.size()),
    ]


class Control:
    def __init__(
        self, stream: Stream, start: Model, soft: SoftTargets, examination: Examination
    ) -> None:
        self._stream, self._start, self._soft, self._examination = stream, start, soft, examination
        self._stored = stored_control(stream, planned_course(stream))
        self._learner: Learner | None = None
        self._accuracies: list[float] = []
        self._steps_in_epoch = 0

    def follow(self, batch: Batch) -> None:
        if self._learner:
            self._learner.learn(batch, batch.lesson(), LABELS_ONLY)
            self._steps_in_epoch += 1

    def accuracies(self, course: Course) -> list[float]:
        """On validation after each epoch of `course`, with any steps that it lacks made up."""
        if self._learner is None:
            if self._stored and course == planned_course(self._stream)[: len(course)]:
                return self._stored["accuracies"][: len(course)].tolist()
            if course and (stored := stored_control(self._stream, course)):
                return stored["accuracies"].tolist()
        self._caught_up(course)
        return list(self._accuracies)

    def result(self, course: Course) -> Result:
        found = self._stored if course == planned_course(self._stream) else None
        stored = found or stored_control(self._stream, course)
        arrays = stored or self._measured(course)
        weights = {
            key.removeprefix("weights."): torch.tensor(value)
            for key, value in arrays.items()
            if key.startswith("weights.")
        }
        return Result(weights, {split: arrays[split] for split in ("val", "test")}, bool(stored))

    def state(self) -> dict[str, Tensor]:
        """At the end of an epoch."""
        if self._learner is None:
            return {}
        return self._learner.state() | {
            "accuracies": torch.tensor(self._accuracies, dtype=torch.float64)
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self._learner, self._accuracies, self._steps_in_epoch = None, [], 0
        if state:
            self._caught_up([]).restore(state)
            self._accuracies = state["accuracies"].tolist()

    def _caught_up(self, course: Course) -> Learner:
        if self._learner is None:
            self._learner = Learner(Classifier("control", self._start), Objective(self._soft, ()))
        for epoch, (plateaus, steps) in islice(enumerate(course, 1), len(self._accuracies), None):
            for batch in islice(self._stream.epoch(epoch, plateaus), self._steps_in_epoch, steps):
                self.follow(batch)
            answers = self._examination.answers(self._learner.at_rest(), "val")
            self._accuracies.append(self._examination.accuracy(answers))
            self._steps_in_epoch = 0
        return self._learner

    def _measured(self, course: Course) -> Arrays:
        control = self._caught_up(course).at_rest()
        arrays = {split: self._examination.answers(control, split) for split in ("val", "test")}
        arrays |= {
            f"weights.{key}": value.numpy()
            for key, value in copy_of_weights(control.network).items()
        }
        arrays["accuracies"] = np.array(self._accuracies)
        return self._stream.materials.cache.put(control_key(self._stream, course), arrays)
