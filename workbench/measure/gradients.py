"""How much per-image gradients differ, per layer, for any loss. Exact, and in flat memory."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from workbench.cache import Arrays
from workbench.errors import WorkbenchError
from workbench.measure.batched_gradients import Tally
from workbench.measure.evidence import Evidence
from workbench.measure.tallies import TASK, Batched, Losses, one_by_one, squared_norms, task_loss
from workbench.models.classifier import Classifier
from workbench.names import STUDENT


def sampled_rows(evidence: Evidence) -> np.ndarray:
    """A backward pass costs more than the survey does, so gradients use a quarter of the sample."""
    if len(evidence.samples) < 2:
        raise WorkbenchError("A variance needs two validation images or more; add some.")
    return evidence.order[: evidence.sample_size // 4]


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum()


def statistics(
    classifier: Classifier, units: np.ndarray, losses: Losses, may_batch: bool = True
) -> Arrays:
    """Per loss and parameter tensor: variance across `units`, and products of mean gradients.

    Each row of `units` holds the images of one gradient: one, or a batch. With `may_batch`,
    `losses` may be given several images, and sums their own losses.
    """
    batched = Batched(classifier, units.ravel(), losses).finish() if may_batch else None
    return _summed_up(units, batched or one_by_one(classifier, units, losses))


def _summed_up(units: np.ndarray, tallies: dict[str, Tally]) -> Arrays:
    arrays, count = {"units": units}, len(units)
    for term, tally in tallies.items():
        for other in {term, TASK}:
            products = torch.stack(list(map(_dot, tally.sums, tallies[other].sums)))
            arrays[f"{term} × {other}"] = products.cpu().double().numpy() / count**2
        arrays[f"{term} squared norms"] = squares = squared_norms(tally)
        deviations = squares.sum(0) - count * arrays[f"{term} × {term}"]
        arrays[f"{term} variance"] = deviations.clip(0) / (count - 1)
    return arrays


def task_statistics(evidence: Evidence, name: str, with_surveys: Sequence[str] = ()) -> Arrays:
    """If its model is yet to be surveyed among `with_surveys`, one forward pass serves both."""
    classifier, rows = evidence.model(name), sampled_rows(evidence)

    def losses(rows: np.ndarray) -> dict[str, Tensor]:
        return task_loss(classifier(evidence.inputs(name, rows)), evidence.labels[rows])

    def measure() -> Arrays:
        batched, units = Batched(classifier, rows, losses), rows[:, None]
        if with_surveys:
            evidence.surveys(*with_surveys, gradients={name: batched})
        return _summed_up(units, batched.finish() or one_by_one(classifier, units, losses))

    return evidence.remember("gradients", [name], len(rows), measure)


def measure_together(evidence: Evidence) -> None:
    """Every model's survey, and the student's gradients."""
    if len(evidence.samples) > 1:
        task_statistics(evidence, STUDENT, list(evidence.models))
    evidence.surveys(*evidence.models)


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
