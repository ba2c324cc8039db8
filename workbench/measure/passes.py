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
    classifier = classifier.quick(paths := [layer.path for layer in layers])
    with tapped(classifier.network, paths) as features:
        return Outputs(classifier(inputs), features)


@torch.no_grad()
def observe_frozen(classifier: Classifier, inputs: Tensor, layers: Sequence[Layer] = ()) -> Outputs:
    """In batches of the size that suits the network."""
    parts = [observe(classifier, part, layers) for part in classifier.parts(inputs)]
    features = {
        layer.path: torch.cat([part.features[layer.path] for part in parts], layer.axes[0])
        for layer in layers
    }
    return Outputs(torch.cat([part.logits for part in parts]), features)


def known_or_predicted(labels: Tensor, logits: Tensor) -> Tensor:
    labels = labels.to(logits.device)
    return torch.where(labels >= 0, labels, logits.argmax(1))


def class_weights(classifier: Classifier, targets: Tensor, versus: Tensor | None = None) -> Tensor:
    """Images × classes: what is explained is each target's logit, less that of any rival class."""
    with differentiable():
        weights = functional.one_hot(targets.clone(), classifier.output_count).float()
    return weights if versus is None else weights - class_weights(classifier, versus)


class Explainable:
    """A forward pass that can be differentiated from one layer on, for any number of classes."""

    def __init__(self, classifier: Classifier, inputs: Tensor, layer: Layer) -> None:
        self._classifier, self._layer = classifier.quick([layer.path]), layer
        with differentiable(), tapped(self._classifier.network, [], [layer.path]) as features:
            self.differentiable_logits = self._classifier(inputs.clone())
        if not self.differentiable_logits.requires_grad:
            raise WorkbenchError(
                f"No gradient reaches {layer.path!r} from the outputs of {classifier.name}; choose "
                "a later layer, or take no_grad and detach out of its forward."
            )
        self._output, self.logits = features[layer.path], self.differentiable_logits.detach()

    def grids(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The layer's activations, and the gradient of the logits under these `class_weights`."""
        with differentiable():
            (gradient,) = torch.autograd.grad(
                self.differentiable_logits,
                self._output,
                weights.to(self.logits, copy=True),
                retain_graph=True,
                materialize_grads=True,
            )
        return self._layer.as_grid(self._output.detach()), self._layer.as_grid(gradient)

    def gradcam(self, targets: Tensor) -> Tensor:
        return gradcam(*self.grids(class_weights(self._classifier, targets))).cpu()


def logit_batches(
    classifier: Classifier, samples: Sequence[Sample], pictures: Pictures
) -> Iterator[Tensor]:
    for batch in batches(samples, classifier.batch_size):
        inputs = classifier.preprocessing(pictures.of(batch))
        yield observe_frozen(classifier, inputs).logits.cpu()
