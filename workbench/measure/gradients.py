"""How much per-image gradients differ, per layer, for any loss. Exact, and in flat memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from workbench.cache import Arrays
from workbench.errors import WorkbenchError
from workbench.measure.batched_gradients import Tally, UnbatchableError, Watcher
from workbench.measure.evidence import Evidence
from workbench.models.classifier import Classifier
from workbench.models.cost import parameter_count
from workbench.models.taps import differentiable
from workbench.progress import track

TASK = "task"
LARGEST_BATCH = 32
LARGE_NETWORK = 20e6
"""Parameters. Such a network's activations for a whole batch would take a gigabyte."""
AGREEMENT, NEGLIGIBLE = 0.01, 1e-9
"""Of two computations of a squared norm; rounding can move a ReLU across its bend."""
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
    """A backward pass costs more than the survey does, so gradients use a quarter of the sample."""
    if len(evidence.samples) < 2:
        raise WorkbenchError("A variance needs two validation images or more; add some.")
    return evidence.order[: evidence.sample_size // 4]


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum()


def _one_by_one(classifier: Classifier, units: np.ndarray, losses: Losses) -> dict[str, Tally]:
    """A backward pass for each gradient, which suits any network and any loss."""
    with unfrozen(classifier.network) as parameters:
        tallies: dict[str, Tally] = defaultdict(lambda: Tally(parameters, len(units)))
        for rows in track(list(units), f"Gradients of {classifier.name}"):
            for term, loss in losses(rows).items():
                gradients = torch.autograd.grad(
                    loss, parameters, retain_graph=True, materialize_grads=True
                )
                for place, gradient in enumerate(gradients):
                    tallies[term].add_each(place, [gradient])
    return tallies


def _in_batches(classifier: Classifier, rows: np.ndarray, losses: Losses) -> dict[str, Tally]:
    is_large = parameter_count(classifier) > LARGE_NETWORK
    size = min(max(2, classifier.batch_size // (4 if is_large else 1)), LARGEST_BATCH)
    parts = np.array_split(rows, -(-len(rows) // size))
    parameters, checked_sizes = list(classifier.network.parameters()), set()
    tallies: dict[str, Tally] = defaultdict(lambda: Tally(parameters, len(rows)))
    done = 0
    for part in track(parts, f"Gradients of {classifier.name}"):
        with (
            unfrozen(classifier.network),
            closing(Watcher(classifier.network, len(part))) as watcher,
        ):
            with watcher.watching():
                found = dict(losses(part))
            for term in list(found):
                tallies[term].skip_to(done)
                watcher.backward(found.pop(term), tallies[term])
        if len(part) not in checked_sizes:
            batched = {term: _squares(one)[done:][: len(part)] for term, one in tallies.items()}
            _check(classifier, part, losses, batched)
            checked_sizes.add(len(part))
        done += len(part)
    return tallies


def _check(
    classifier: Classifier, part: np.ndarray, losses: Losses, batched: Mapping[str, np.ndarray]
) -> None:
    """The batch's image with the largest gradient must give the same by itself."""
    for place in {int(squares.sum(1).argmax()) for squares in batched.values()}:
        for term, tally in _one_by_one(classifier, part[None, [place]], losses).items():
            (alone,) = _squares(tally)
            if not np.allclose(batched[term][place], alone, AGREEMENT, NEGLIGIBLE * alone.max()):
                raise UnbatchableError(term)


def _squares(tally: Tally) -> np.ndarray:
    """Gradients × parameter tensors."""
    return tally.squares.cpu().double().numpy()


def statistics(
    classifier: Classifier, units: np.ndarray, losses: Losses, may_batch: bool = True
) -> Arrays:
    """Per loss and parameter tensor: variance across `units`, and products of mean gradients.

    Each row of `units` holds the images of one gradient: one, or a batch. With `may_batch`,
    `losses` may be given several images, and sums their own losses.
    """
    tallies = None
    if may_batch and classifier.batch_size > 1:
        with suppress(Exception):  # an error that is not of the batching comes again below
            tallies = _in_batches(classifier, units.ravel(), losses)
    tallies = tallies or _one_by_one(classifier, units, losses)
    arrays, count = {"units": units}, len(units)
    for term, tally in tallies.items():
        for other in {term, TASK}:
            products = torch.stack(list(map(_dot, tally.sums, tallies[other].sums)))
            arrays[f"{term} × {other}"] = products.cpu().double().numpy() / count**2
        arrays[f"{term} squared norms"] = squares = _squares(tally)
        deviations = squares.sum(0) - count * arrays[f"{term} × {term}"]
        arrays[f"{term} variance"] = deviations.clip(0) / (count - 1)
    return arrays


def task_statistics(evidence: Evidence, name: str) -> Arrays:
    classifier, rows = evidence.model(name), sampled_rows(evidence)

    def losses(rows: np.ndarray) -> dict[str, Tensor]:
        labels = torch.tensor(evidence.labels[rows], device=classifier.device)
        logits = classifier(evidence.inputs(name, rows))
        return {TASK: nn.functional.cross_entropy(logits, labels, reduction="sum")}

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
