"""One batch through one network: logits, feature grids and class activation maps together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from workbench.data.samples import Sample
from workbench.data.views import Pictures
from workbench.errors import WorkbenchError
from workbench.formulas.cam import gradcam
from workbench.models.classifier import Classifier
from workbench.models.layouts import Layer
from workbench.models.taps import differentiable, tapped

Item = TypeVar("Item")


@dataclass(frozen=True)
class Outputs:
    logits: Tensor
    features: dict[str, Tensor]
    """Each requested layer's output by path, laid out as the network has it."""


def batches(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    for start in range(0, len(items), size):
        yield items[start : start + size]


def observe(classifier: Classifier, inputs: Tensor, layers: Sequence[Layer] = ()) -> Outputs:
    with tapped(classifier.network, [layer.path for layer in layers]) as features:
        return Outputs(classifier(inputs), features)


@torch.no_grad()
def observe_frozen(classifier: Classifier, inputs: Tensor, layers: Sequence[Layer] = ()) -> Outputs:
    """In batches of the size that suits the network."""
    parts = [observe(classifier, part, layers) for part in inputs.split(classifier.batch_size)]
    features = {
        layer.path: torch.cat([part.features[layer.path] for part in parts], layer.axes[0])
        for layer in layers
    }
    return Outputs(torch.cat([part.logits for part in parts]), features)


def class_weights(classifier: Classifier, targets: Tensor, versus: Tensor | None = None) -> Tensor:
    """Images × classes: what is explained is each target's logit, less that of any rival class."""
    with differentiable():
        weights = functional.one_hot(targets.clone(), classifier.output_count).float()
    return weights if versus is None else weights - class_weights(classifier, versus)


def layer_gradients(
    classifier: Classifier,
    inputs: Tensor,
    weights: Tensor,
    layer: Layer,
    also: Sequence[Layer] = (),
) -> tuple[Outputs, Tensor, Tensor]:
    """The outputs, the layer's grid and its gradient. Only later layers are differentiated."""
    paths = [other.path for other in also]
    with differentiable(), tapped(classifier.network, paths, [layer.path]) as features:
        logits = classifier(inputs.clone())
        if not logits.requires_grad:
            raise WorkbenchError(
                f"No gradient reaches {layer.path!r} from the outputs of {classifier.name}; choose "
                "a later layer, or take no_grad and detach out of its forward."
            )
        (gradient,) = torch.autograd.grad(
            logits, features[layer.path], weights.to(logits, copy=True), materialize_grads=True
        )
    features = {path: output.detach() for path, output in features.items()}
    grids = layer.as_grid(features[layer.path]), layer.as_grid(gradient)
    return Outputs(logits.detach(), features), *grids


def explain(
    classifier: Classifier,
    inputs: Tensor,
    targets: Tensor,
    layer: Layer,
    also: Sequence[Layer] = (),
) -> tuple[Outputs, Tensor]:
    """The outputs, and the Grad-CAMs of `targets`."""
    weights = class_weights(classifier, targets)
    outputs, activations, gradients = layer_gradients(classifier, inputs, weights, layer, also)
    return outputs, gradcam(activations, gradients)


def logit_batches(
    classifier: Classifier, samples: Sequence[Sample], pictures: Pictures
) -> Iterator[Tensor]:
    for batch in batches(samples, classifier.batch_size):
        inputs = classifier.preprocessing([pictures(sample) for sample in batch])
        yield observe_frozen(classifier, inputs).logits.cpu()
