"""How much per-image gradients differ, per layer, for any loss. Exact, and in flat memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from workbench.errors import WorkbenchError
from workbench.measure.cache import Arrays
from workbench.measure.evidence import Evidence
from workbench.models.classifier import Classifier
from workbench.models.taps import differentiable
from workbench.progress import track

TASK = "task"
Losses = Callable[[np.ndarray], Mapping[str, Tensor]]
"""Runs the network on the images in some rows, and gives the task loss and any others by name."""


@contextmanager
def unfrozen(network: nn.Module) -> Iterator[list[nn.Parameter]]:
    try:
        with differentiable():
            yield list(network.requires_grad_(True).parameters())
    finally:
        network.requires_grad_(False)


def sampled_rows(evidence: Evidence) -> np.ndarray:
    """Each image costs a backward pass of its own, so gradients use a quarter of the sample."""
    if len(evidence.samples) < 2:
        raise WorkbenchError("A variance needs two validation images or more; add some.")
    return evidence.order[: evidence.sample_size // 4]


class _Moments:
    """Welford's running mean and sum of squared deviations, per parameter tensor."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.mean = [torch.zeros_like(parameter) for parameter in parameters]
        self.deviations = np.zeros(len(parameters))
        self.squared_norms: list[np.ndarray] = []

    def add(self, gradients: Sequence[Tensor]) -> None:
        count = len(self.squared_norms) + 1
        squares = []
        for gradient, mean in zip(gradients, self.mean, strict=True):
            step = gradient - mean
            mean.add_(step, alpha=1 / count)
            squares.append(torch.stack([_dot(gradient, gradient), _dot(step, step)]))
        norms, steps = torch.stack(squares).T.cpu().double().numpy()
        self.squared_norms.append(norms)
        self.deviations += steps * (count - 1) / count


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum()


def statistics(classifier: Classifier, units: np.ndarray, losses: Losses) -> Arrays:
    """Per loss and parameter tensor: variance across `units`, and products of mean gradients.

    Each row of `units` holds the images of one gradient: one, or a batch.
    """
    moments: dict[str, _Moments] = {}
    with unfrozen(classifier.network) as parameters:
        for rows in track(list(units), f"Gradients of {classifier.name}"):
            for term, loss in losses(rows).items():
                gradients = torch.autograd.grad(
                    loss, parameters, retain_graph=True, materialize_grads=True
                )
                if term not in moments:
                    moments[term] = _Moments(parameters)
                moments[term].add(gradients)
    arrays = {"units": units}
    for term, found in moments.items():
        arrays[f"{term} variance"] = found.deviations / (len(units) - 1)
        arrays[f"{term} squared norms"] = np.stack(found.squared_norms)
        for other in {term, TASK}:
            products = [
                _dot(a, b).item() for a, b in zip(found.mean, moments[other].mean, strict=True)
            ]
            arrays[f"{term} × {other}"] = np.array(products)
    return arrays


def task_statistics(evidence: Evidence, name: str) -> Arrays:
    classifier, rows = evidence.model(name), sampled_rows(evidence)

    def losses(rows: np.ndarray) -> dict[str, Tensor]:
        labels = torch.tensor(evidence.labels[rows], device=classifier.device)
        return {TASK: nn.functional.cross_entropy(classifier(evidence.inputs(name, rows)), labels)}

    return evidence.remember(
        "gradients", [name], len(rows), lambda: statistics(classifier, rows[:, None], losses)
    )


def _per_module(
    classifier: Classifier, values: np.ndarray, groups: list[str] | None = None
) -> pd.DataFrame:
    """Sums rows that stand for parameter tensors by `groups`, or by the modules that own them."""
    owners = groups or [
        path.rpartition(".")[0] for path, _ in classifier.network.named_parameters()
    ]
    return pd.DataFrame(values).groupby(pd.Index(owners, name="layer"), sort=False).sum()


def variance_table(
    classifier: Classifier, arrays: Arrays, term: str, groups: list[str] | None = None
) -> pd.DataFrame:
    def summed(values: Sequence[float] | np.ndarray) -> pd.Series:
        return _per_module(classifier, np.asarray(values), groups)[0]

    count = len(arrays[f"{term} squared norms"])
    variance, squared_mean = summed(arrays[f"{term} variance"]), summed(arrays[f"{term} × {term}"])
    parameters = summed([parameter.numel() for parameter in classifier.network.parameters()])
    signal = squared_mean - variance / count
    table = pd.DataFrame(
        {
            "variance": variance,
            "per_parameter": variance / parameters,
            "noise_to_signal": variance / signal.where(signal > 0),
            "parameters": parameters,
            "depth": np.linspace(0, 1, len(variance)),
            "has_matrix": summed(
                [parameter.ndim > 1 for parameter in classifier.network.parameters()]
            )
            > 0,
            "images": arrays["units"].size,
            "images_per_gradient": arrays["units"].shape[1],
        }
    )
    if term != TASK:
        task = summed(arrays[f"{TASK} × {TASK}"])
        lengths = np.sqrt(task * squared_mean)
        table["cosine_with_task"] = summed(arrays[f"{term} × {TASK}"]) / lengths.where(lengths > 0)
        table["norm_ratio"] = np.sqrt(squared_mean / task.where(task > 0))
    return table


def norm_table(classifier: Classifier, arrays: Arrays, term: str) -> pd.DataFrame:
    """Where the loss is defined on a batch, each image has its batch's norm."""
    squares = arrays[f"{term} squared norms"].repeat(arrays["units"].shape[1], axis=0)
    norms = np.sqrt(_per_module(classifier, squares.T)).T
    return norms.set_axis(pd.Index(arrays["units"].ravel(), name="image")).sort_index()
