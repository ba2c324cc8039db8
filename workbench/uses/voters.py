"""The teachers of a private release. Each function gives their mean soft label for each image."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import softmax

from workbench.data.copies import related
from workbench.data.samples import Data, Sample
from workbench.data.views import Pictures
from workbench.errors import WorkbenchError, listing
from workbench.files import digest
from workbench.measure import alignment
from workbench.measure.head_fitting import head_inputs, head_paths
from workbench.measure.passes import logit_batches
from workbench.models.classifier import Classifier
from workbench.models.model import Model
from workbench.progress import track

RIDGE, SHARPNESS = 0.3, 10.0


def of_models(public: Data, teachers: Mapping[str, Model], asked: Sequence[Sample]) -> np.ndarray:
    """One model at a time, since there may be hundreds."""
    total, identities = np.zeros((len(asked), len(public.classes))), set()
    pictures = Pictures(2**30)
    for name, model in track(list(teachers.items()), "Asking the teachers"):
        teacher = Classifier(name, alignment.settled(name, model, public))
        if not alignment.name_outputs(teacher, public):
            raise WorkbenchError(
                f"{name} is not trained on these classes; give trained teachers, or give it alone "
                "with private= and shards=, to fit heads on it."
            )
        alignment.select_classes(teacher, public.classes)
        if teacher.identity in identities:
            raise WorkbenchError(f"{name} is given twice, so a record would count twice; drop one.")
        identities.add(teacher.identity)
        logits = np.concatenate(list(logit_batches(teacher, asked, pictures)))
        total += softmax(logits.astype(float), 1)
    return total / len(teachers)


def of_shards(
    public: Data, backbone: Model, asked: Sequence[Sample], private: Data, count: int
) -> np.ndarray:
    """A record's shard follows from its own group or picture, so it moves no other record."""
    records = _records(private, public)
    classifier = Classifier("backbone", alignment.settled("backbone", backbone, public)).settle()
    path = head_paths(classifier)[-1]
    known, unknown = (
        head_inputs(classifier, [path], samples, Pictures(0))[path].astype(float)
        for samples in (records, asked)
    )
    # The scale comes from the public images, or one record would reach every teacher.
    centre = unknown.mean(0)
    scale = np.sqrt(np.square(unknown - centre).sum(1).mean()) or 1.0
    known, unknown = (known - centre) / scale, (unknown - centre) / scale
    labels, total = public.label_indices(records), np.zeros((len(asked), len(public.classes)))
    shards = np.array([int(digest(one.group or one.picture_digest), 16) % count for one in records])
    for own in (shards == shard for shard in range(count)):
        head = _ridge(known[own], labels[own, None] == np.arange(len(public.classes)))
        total += softmax(SHARPNESS * unknown @ head, 1)
    return total / count


def _records(private: Data, public: Data) -> list[Sample]:
    if exposed := related(list(private.samples()), list(public.samples()), by_group=True):
        raise WorkbenchError(
            "Some public images are private ones, or their copies, or of their group "
            f"({listing((one.name for one in exposed), 3)}); take those out."
        )
    records = [sample for sample in private.samples() if sample.label is not None]
    if strangers := sorted({str(sample.label) for sample in records} - set(public.classes)):
        raise WorkbenchError(
            f"Only the private images have the classes {listing(strangers)}, so a release would "
            "give that away; take them out, or list them in the public data's classes=."
        )
    return records


def _ridge(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Features × classes. It needs no tuning, and takes a shard that lacks classes or is empty."""
    gram = features @ features.T + RIDGE * np.eye(len(features))
    return features.T @ np.linalg.solve(gram, targets)
