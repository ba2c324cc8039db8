"""The teachers of a private release, and their mean soft label for each public image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from workbench.cache import Cache
from workbench.data.samples import Data, Sample
from workbench.data.views import Pictures
from workbench.errors import WorkbenchError
from workbench.files import digest
from workbench.measure import alignment
from workbench.measure.head_fitting import head_inputs, head_paths
from workbench.measure.passes import logit_batches
from workbench.models.classifier import Classifier
from workbench.models.loading import as_model, named_teachers
from workbench.progress import track

RIDGE, SHARPNESS = 0.3, 10.0


@dataclass(frozen=True)
class Votes:
    mean: np.ndarray
    """Public images × classes."""
    count: int
    key: str
    """A hash of all that decided them."""


def of_models(data: Data, teachers: Any, public: Sequence[Sample]) -> Votes:
    """One model at a time, since there may be hundreds."""
    total, identities, pictures = np.zeros((len(public), len(data.classes))), [], Pictures(2**30)
    for name, model in track(list(named_teachers(teachers).items()), "Asking the teachers"):
        teacher = Classifier(name, alignment.settled(name, model, data))
        if not alignment.name_outputs(teacher, data):
            raise WorkbenchError(
                f"{name} is not trained on these classes; give trained teachers, or give it alone "
                "with shards=, to fit heads on it."
            )
        alignment.select_classes(teacher, data.classes)
        if teacher.identity in identities:
            raise WorkbenchError(f"{name} is given twice, so a record would count twice; drop one.")
        identities.append(teacher.identity)
        logits = np.concatenate(list(logit_batches(teacher, public, pictures)))
        total += softmax(logits.astype(float), 1)
    return Votes(total / len(identities), len(identities), digest(sorted(identities), data.classes))


def of_shards(data: Data, backbone: Any, public: Sequence[Sample], count: int) -> Votes:
    """A record's shard follows from its own group or picture, so it moves no other record."""
    private = [sample for sample in data.train if sample.label is not None]
    if isinstance(backbone, list | tuple | dict) or count < 1 or not private:
        raise WorkbenchError(
            "shards= must be 1 or more, and goes with one backbone and labelled training images."
        )
    model = replace(as_model(backbone), expected_accuracy=None)
    classifier = Classifier("the backbone", alignment.settled("the backbone", model, data)).settle()
    content = digest([(one.digest, one.label, one.group) for one in private], data.classes)
    key = digest(classifier.identity, content, count)

    def voted() -> dict[str, np.ndarray]:
        path = head_paths(classifier)[-1]
        known, asked = (
            head_inputs(classifier, [path], samples, Pictures(0))[path].astype(float)
            for samples in (private, public)
        )
        # The scale comes from the public images, or one record would reach every teacher.
        centre = asked.mean(0)
        scale = np.sqrt(np.square(asked - centre).sum(1).mean()) or 1.0
        known, asked = (known - centre) / scale, (asked - centre) / scale
        targets = np.eye(len(data.classes))[data.label_indices(private)]
        shards = np.array(
            [int(digest(one.group or one.picture_digest), 16) % count for one in private]
        )
        heads = (_ridge(known[shards == one], targets[shards == one]) for one in range(count))
        total = np.zeros((len(public), len(data.classes)))
        for head in heads:
            total += softmax(SHARPNESS * asked @ head, 1)
        return {"mean": total / count}

    mean = Cache().remember(("votes", key, [one.digest for one in public]), voted, disk=False)[
        "mean"
    ]
    return Votes(mean, count, key)


def _ridge(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Features × classes. It needs no tuning, and takes a shard that lacks classes or is empty."""
    gram = features @ features.T + RIDGE * np.eye(len(features))
    return features.T @ np.linalg.solve(gram, targets)
