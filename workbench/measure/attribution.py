"""Every heatmap method, on any inputs."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from workbench.cache import Arrays
from workbench.errors import unknown
from workbench.formulas.cam import CAM_METHODS
from workbench.measure.passes import Explainable, observe_frozen
from workbench.models.classifier import Classifier
from workbench.models.layouts import Layer
from workbench.models.taps import differentiable
from workbench.progress import track

PATH_STEPS = 32
OCCLUSION_CELLS = 8


def scorecam(classifier: Classifier, image: Tensor, weights: Tensor, layer: Layer) -> Tensor:
    """Each channel counts by the softmax of the score that the image gets under it as a mask."""
    grid = layer.as_grid(observe_frozen(classifier, image, [layer]).features[layer.path])[0].cpu()
    scores = []
    for part in track(grid.split(classifier.batch_size), f"Score-CAM of {classifier.name}"):
        masks = functional.interpolate(
            part[:, None], image.shape[2:], mode="bilinear", align_corners=True
        )
        masks -= masks.amin((2, 3), keepdim=True)
        masks /= masks.amax((2, 3), keepdim=True) + 1e-8
        scores.append(observe_frozen(classifier, image * masks).logits.cpu() @ weights[0])
    return (grid * torch.cat(scores).softmax(0)[:, None, None]).sum(0).relu()


def _score(classifier: Classifier, weights: Tensor) -> Callable[[Tensor], Tensor]:
    classifier = classifier.quick()
    return lambda images: classifier(images).cpu() @ weights[0].clone()


def integrated_gradients(
    classifier: Classifier, image: Tensor, weights: Tensor, layer: Layer
) -> Tensor:
    """Per pixel, on the path from an input of zeros, which is the mean colour."""
    from captum.attr import IntegratedGradients

    with differentiable():
        found = IntegratedGradients(_score(classifier, weights)).attribute(
            image.clone(), n_steps=PATH_STEPS, internal_batch_size=classifier.batch_size
        )
    return found[0].detach().sum(0).relu().float()


def occlusion(classifier: Classifier, image: Tensor, weights: Tensor, layer: Layer) -> Tensor:
    """What the score loses under a window of the mean colour, two cells wide."""
    from captum.attr import Occlusion

    depth, *sides = image.shape[1:]
    strides = [max(1, side // OCCLUSION_CELLS) for side in sides]
    found = Occlusion(_score(classifier, weights)).attribute(
        image,
        (depth, *(min(side, 2 * stride) for side, stride in zip(sides, strides, strict=True))),
        (depth, *strides),
        perturbations_per_eval=classifier.batch_size,
    )
    return functional.adaptive_avg_pool2d(found[0, :1], OCCLUSION_CELLS)[0].relu()


SLOW_METHODS = {
    "scorecam": scorecam,
    "integrated-gradients": integrated_gradients,
    "occlusion": occlusion,
}
"""Those that take many passes for each image."""
METHODS = (*CAM_METHODS, *SLOW_METHODS)
ON_THE_INPUT = ("integrated-gradients", "occlusion")


def family(method: str) -> str:
    """The same for methods that are computed together."""
    if method not in METHODS:
        raise unknown("heatmap method", method, METHODS)
    return method if method in SLOW_METHODS or method == "eigencam" else "gradients"


def maps_of(
    classifier: Classifier,
    inputs: Callable[[slice], Tensor],
    weights: Tensor,
    layer: Layer,
    method: str,
) -> Arrays:
    """By method, for all of its family. `inputs` gives some of the images, a few at a time."""
    kin = [name for name in METHODS if family(name) == family(method)]
    size = 1 if method in SLOW_METHODS else classifier.batch_size
    found: dict[str, list[Tensor]] = {name: [] for name in kin}
    for start in track(range(0, len(weights), size), f"Heatmaps of {classifier.name}"):
        part = slice(start, start + size)
        if method in SLOW_METHODS:
            slow = SLOW_METHODS[method](classifier, inputs(part), weights[part], layer)
            found[method].append(slow[None])
            continue
        grids = Explainable(classifier, inputs(part), layer).grids(weights[part])
        for name in kin:
            found[name].append(CAM_METHODS[name](*grids).cpu())
    return {name: torch.cat(parts).numpy() for name, parts in found.items()}
