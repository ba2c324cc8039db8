"""All that a run needs from its study, in a form that can be sent to another process."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from workbench.cache import Cache
from workbench.data.samples import Data
from workbench.data.views import Pictures
from workbench.distill.custom import source_digests
from workbench.distill.folder import Record
from workbench.distill.objective import Objective
from workbench.distill.readings import Pair, Tap, pairs_of
from workbench.distill.recipe import Recipe
from workbench.distill.soft_targets import SoftTargets
from workbench.distill.suggestion import completed
from workbench.errors import WorkbenchError
from workbench.measure.attacks import check_attackable
from workbench.measure.evidence import Evidence
from workbench.measure.heatmaps import Placed, placed
from workbench.measure.passes import logit_batches
from workbench.models.classifier import Classifier
from workbench.models.model import Model
from workbench.names import STUDENT

PICTURE_BYTES = 1024**3
WATCHED_IMAGES = 32


@dataclass(frozen=True)
class Materials:
    """What the runs of a sweep have in common. Models go by their names in the study."""

    data: Data
    data_digest: str
    models: dict[str, Model]
    fingerprints: dict[str, str]
    training_fingerprint: str
    """The student's."""
    logits: dict[str, np.ndarray]
    """On validation, as the study measured them."""
    watched: np.ndarray
    """The validation rows on which heatmaps and hint losses are followed."""
    heatmaps: dict[str, Placed]
    _frozen: dict[str, Classifier] = field(default_factory=dict)

    @cached_property
    def pictures(self) -> Pictures:
        return Pictures(PICTURE_BYTES)

    @cached_property
    def cache(self) -> Cache:
        return Cache()

    @cached_property
    def crops(self) -> Cache:
        """Used in memory alone."""
        return Cache()

    @cached_property
    def lesson_cache(self) -> Cache:
        """Apart, so that teachers' many outputs don't push the study's measures out."""
        return Cache("lessons")

    def frozen(self, name: str) -> Classifier:
        """Built on first use: a run whose lessons are all cached never runs its teacher."""
        if name not in self._frozen:
            classifier, measured = (
                Classifier(name, self.models[name]).settle(),
                self.logits[name][:2],
            )
            found = torch.cat(list(logit_batches(classifier, self.data.val[:2], self.pictures)))
            # This process imports the user's modules itself, and may hold another version of them.
            if not np.allclose(found, measured, atol=1e-2 * np.abs(measured).max()):
                raise WorkbenchError(
                    f"{name} no longer gives what the study measured, so its code or the images "
                    "have changed; restart the kernel and make the study again."
                )
            self._frozen[name] = classifier
        return self._frozen[name]


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    pairs: tuple[Pair, ...]
    later_taps: tuple[Tap, ...] = ()
    """What other runs of the sweep will want from the teachers on the same views."""


def plan_of(evidence: Evidence, given: Recipe) -> Plan:
    """Refuses here, before anything is written, whatever could not be trained."""
    recipe = completed(evidence, given)
    if len(evidence.data.train) < 2:
        raise WorkbenchError(
            "The study has no training images; name them, as in "
            'wb.load_data({"train": "train/", "val": "held_out/"}).'
        )
    if recipe.attack:
        check_attackable(evidence.data)
    with evidence.lock:
        pairs = pairs_of(recipe, evidence.model)
    Objective(soft_targets(evidence, recipe), pairs)
    return Plan(recipe, pairs)


def soft_targets(evidence: Evidence, recipe: Recipe) -> SoftTargets:
    return SoftTargets(recipe, _teachers_logits(evidence, recipe), evidence.classes)


def teachers_together(evidence: Evidence, recipe: Recipe) -> np.ndarray:
    """On validation, the log probabilities of the recipe's teachers as it mixes them."""
    return soft_targets(evidence, recipe).together(_teachers_logits(evidence, recipe))


def _teachers_logits(evidence: Evidence, recipe: Recipe) -> dict[str, np.ndarray]:
    surveys = evidence.surveys(*recipe.teachers)
    return {name: one["logits"] for name, one in zip(recipe.teachers, surveys, strict=True)}


def materials_for(evidence: Evidence, plans: Sequence[Plan]) -> Materials:
    teachers = {name for plan in plans for name in plan.recipe.teachers}
    names = [name for name in evidence.models if name in teachers or name == STUDENT]
    surveys = dict(zip(names, evidence.surveys(*names), strict=True))
    rows = evidence.order[:WATCHED_IMAGES]
    with evidence.lock:
        training_fingerprint = evidence.model(STUDENT).training_fingerprint
    return Materials(
        data=evidence.data,
        data_digest=evidence.data.digest,
        models={name: evidence.model(name).model for name in names},
        fingerprints={name: evidence.model(name).fingerprint for name in names},
        training_fingerprint=training_fingerprint,
        logits={name: found["logits"] for name, found in surveys.items()},
        watched=rows,
        heatmaps={
            name: placed(evidence, name, rows, None, evidence.labels[rows])
            for name, found in surveys.items()
            if "heatmaps" in found
        },
    )


def record_of(evidence: Evidence, materials: Materials, recipe: Recipe) -> Record:
    return Record(
        recipe=recipe.model_dump(mode="json"),
        data=evidence.data.name,
        data_digest=materials.data_digest,
        classes=evidence.classes,
        student=evidence.model(STUDENT).model.name,
        models={name: evidence.model(name).identity for name in recipe.teachers}
        | {STUDENT: evidence.model(STUDENT).training_identity},
        methods=source_digests(recipe),
    )
