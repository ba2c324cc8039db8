"""Small changes to the pixels that are chosen to mislead a network: FGSM and PGD."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from workbench.cache import Arrays
from workbench.data.samples import Data, Sample
from workbench.errors import WorkbenchError
from workbench.measure.evidence import Evidence
from workbench.measure.passes import batches, known_or_predicted, observe_frozen
from workbench.models.classifier import Classifier
from workbench.models.taps import differentiable
from workbench.progress import track

PGD_STEPS = 10
PGD_REACH = 2.5
"""All the steps together, in strengths: enough to cross the allowed range and turn back."""


def check_attackable(data: Data) -> None:
    if data.opaque:
        raise WorkbenchError(
            "An attack is measured in shares of white, and this dataset's normalisation is "
            "unknown; give load_data its mean= and std=."
        )


def attacked(
    classifier: Classifier, inputs: Tensor, labels: Tensor, strength: float, steps: int = 1
) -> Tensor:
    """The inputs with no pixel moved by more than `strength`, where black is 0 and white 1.

    One step is FGSM; more are PGD from the clean image. A label of −1 is the network's answer.
    """
    clean = inputs.to(classifier.device)
    mean, std = (one.to(clean) for one in classifier.preprocessing.statistics)
    low = torch.maximum(clean - strength / std, -mean / std)
    high = torch.minimum(clean + strength / std, (1 - mean) / std)
    stride, moved = min(1, PGD_REACH / steps) * strength / std, clean
    for _ in range(steps):
        with differentiable():
            logits = classifier(moved := moved.clone().requires_grad_())
            labels = known_or_predicted(labels.clone(), logits)
            # In float32, a sure answer's loss rounds to 0 and would hide its gradient.
            loss = functional.cross_entropy(logits.cpu().double(), labels.cpu(), reduction="sum")
            (gradient,) = torch.autograd.grad(loss, moved)
        moved = (moved.detach() + stride * gradient.sign()).clamp(low, high)
    return moved.to(inputs.device)


def withstands(
    evidence: Evidence, classifier: Classifier, samples: Sequence[Sample], strength: float
) -> np.ndarray:
    """Per image: whether the answer is right both before and after PGD against this network."""

    def compute() -> Arrays:
        quick, hits = classifier.quick(), []
        for part in track(list(batches(samples, quick.batch_size)), "Attacking"):
            inputs = quick.preprocessing(evidence.pictures.of(part))
            labels = torch.from_numpy(evidence.data.label_indices(part))
            both = (inputs, attacked(quick, inputs, labels, strength, PGD_STEPS))
            answers = [observe_frozen(quick, one).logits.argmax(1).cpu() for one in both]
            hits.append((answers[0] == labels) & (answers[1] == labels))
        return {"hits": torch.cat(hits).numpy()}

    labels = evidence.data.label_indices(samples).tolist()
    return evidence.measure(("PGD", strength, labels), classifier, samples, compute)["hits"]
