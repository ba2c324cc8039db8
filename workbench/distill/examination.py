"""Scoring a learner on held-out images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from workbench.data.samples import Sample
from workbench.distill.job import Materials, Plan
from workbench.distill.learner import DivergedError, Learner
from workbench.distill.objective import Lesson
from workbench.distill.soft_targets import SoftTargets
from workbench.distill.teaching import held_out_lesson
from workbench.measure import heatmaps, team
from workbench.measure.passes import Explainable, logit_batches
from workbench.measure.scores import fidelity
from workbench.models.classifier import Classifier
from workbench.names import STUDENT


class Examination:
    def __init__(self, materials: Materials, plan: Plan, soft: SoftTargets) -> None:
        self._materials, self._plan, self._data = materials, plan, materials.data
        self._labels = self._data.label_indices(self._data.val)
        self._soft, self._teacher = soft, soft.together(materials.logits)
        self._watched = [self._data.val[row] for row in materials.watched]

    def logits(self, classifier: Classifier, samples: Sequence[Sample]) -> np.ndarray:
        own = logit_batches(classifier, team.share_of(samples), self._materials.pictures)
        found = np.concatenate(team.gathered([part.numpy() for part in own]))
        if not np.isfinite(found).all():
            raise DivergedError(f"the {classifier.name}'s logits")
        return found

    def answers(self, classifier: Classifier, split: str) -> np.ndarray:
        samples = getattr(self._data, split)
        return self.logits(classifier, samples).argmax(1) if samples else np.zeros(0, np.int64)

    def accuracy(self, answers: np.ndarray) -> float:
        return float((answers == self._labels).mean())

    def scores(self, learner: Learner, logits: np.ndarray) -> dict[str, float]:
        """Given its logits on validation."""
        scores = {
            "accuracy": self.accuracy(logits.argmax(1)),
            **fidelity(self._teacher, logits),
            "heatmap_agreement": self._heatmap_agreement(learner.at_rest()),
        }
        if self._plan.recipe.plateau_rule:
            terms = learner.objective.terms(learner.classifier, self._lesson, 1.0)
            scores["hint_loss"] = learner.objective.hint_total(terms).item()
        return team.by_leader(lambda: scores)  # every process must decide alike

    def predictions(self, split: str, student: np.ndarray, control: np.ndarray) -> pd.DataFrame:
        recipe, samples = self._plan.recipe, getattr(self._data, split)
        before = self._materials.logits
        if split != "val":
            before = {name: self._test_logits(name) for name in (*recipe.teachers, STUDENT)}
        return pd.DataFrame(
            {
                "split": split,
                "path": [sample.name for sample in samples],
                "label": self._data.label_indices(samples),
                "teacher": self._soft.together(before).argmax(1),
                "start": before[STUDENT].argmax(1),
                "student": student,
                "control": control,
            }
        )

    def _test_logits(self, name: str) -> np.ndarray:
        materials = self._materials
        key = ("test logits", materials.fingerprints[name], materials.data_digest)
        stored = team.by_leader(lambda: materials.cache.get(key))
        if stored is None:
            stored = materials.cache.put(
                key, {"logits": self.logits(materials.frozen(name), self._data.test)}
            )
        return stored["logits"]

    @cached_property
    def _lesson(self) -> Lesson:
        materials = self._materials
        labels = self._labels[materials.watched]
        return held_out_lesson(
            self._plan, materials.frozen, self._watched, labels, materials.pictures
        )

    @cached_property
    def _watched_inputs(self) -> torch.Tensor:
        materials = self._materials
        return materials.models[STUDENT].preprocessing(materials.pictures.of(self._watched))

    def _heatmap_agreement(self, student: Classifier) -> float:
        """Mean rank correlation with the first teacher's Grad-CAMs, on the watched images."""
        materials = self._materials
        theirs, ours = (
            materials.heatmaps.get(name) for name in (self._plan.recipe.teachers[0], STUDENT)
        )
        if theirs is None or ours is None:
            return np.nan
        layer = materials.frozen(STUDENT).anatomy.heatmap_layer
        inputs = self._watched_inputs
        labels = torch.from_numpy(self._labels[materials.watched])
        parts = zip(student.parts(inputs), student.parts(labels), strict=True)
        maps = torch.cat(
            [Explainable(student, images, layer).gradcam(known) for images, known in parts]
        )
        return heatmaps.compare(theirs, replace(ours, values=maps.cpu().numpy()))["spearman"].mean()
