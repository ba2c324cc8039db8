"""Tallying each image's gradient: in batches where that proves right, and else one by one."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from workbench.measure.batched_gradients import Tally, UnbatchableError, Watcher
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


def task_loss(logits: Tensor, labels: np.ndarray) -> dict[str, Tensor]:
    known = torch.tensor(labels, device=logits.device)
    return {TASK: nn.functional.cross_entropy(logits, known, reduction="sum")}


def one_by_one(classifier: Classifier, units: np.ndarray, losses: Losses) -> dict[str, Tally]:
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


class Batched:
    """The gradients of `rows`, a batch at a time. `losses` sums the images' own losses."""

    def __init__(self, classifier: Classifier, rows: np.ndarray, losses: Losses) -> None:
        self._classifier, self._rows, self._losses = classifier, rows, losses
        is_large = parameter_count(classifier) > LARGE_NETWORK
        self.size = min(max(2, classifier.batch_size // (4 if is_large else 1)), LARGEST_BATCH)
        parameters = list(classifier.network.parameters())
        self._tallies: dict[str, Tally] = defaultdict(lambda: Tally(parameters, len(rows)))
        self._done, self._works = 0, classifier.batch_size > 1
        self._checked_sizes: set[int] = set()

    def take(self, part: np.ndarray, losses: Losses | None = None) -> bool:
        """Whether it tallied these rows, which it does only if they are the next ones.

        Another pass over the images lends its forward as `losses`, and so saves this one's.
        """
        if not (self._works and np.array_equal(part, self._rows[self._done :][: len(part)])):
            return False
        try:
            self._tally(part, losses or self._losses)
            if len(part) not in self._checked_sizes:
                self._check(part)
        except Exception:  # an error that is not of the batching comes again without it
            self._works = False
        self._done += len(part)
        return self._works

    def finish(self) -> dict[str, Tally] | None:
        """None if the network or the loss doesn't allow batches."""
        rest = self._rows[self._done :]
        parts = np.array_split(rest, -(-len(rest) // self.size)) if len(rest) else []
        for part in track(parts, f"Gradients of {self._classifier.name}"):
            self.take(part)
        return self._tallies if self._works else None

    def _tally(self, part: np.ndarray, losses: Losses) -> None:
        network = self._classifier.network
        with unfrozen(network), closing(Watcher(network, len(part))) as watcher:
            with watcher.watching():
                found = dict(losses(part))
            for term in list(found):
                self._tallies[term].skip_to(self._done)
                watcher.backward(found.pop(term), self._tallies[term])

    def _check(self, part: np.ndarray) -> None:
        """The batch's image with the largest gradient must give the same by itself."""
        found = {
            term: squared_norms(one)[self._done :][: len(part)]
            for term, one in self._tallies.items()
        }
        for place in {int(squares.sum(1).argmax()) for squares in found.values()}:
            single = one_by_one(self._classifier, part[None, [place]], self._losses)
            for term, tally in single.items():
                (alone,) = squared_norms(tally)
                if not np.allclose(found[term][place], alone, AGREEMENT, NEGLIGIBLE * alone.max()):
                    raise UnbatchableError(term)
        self._checked_sizes.add(len(part))


def squared_norms(tally: Tally) -> np.ndarray:
    """Gradients × parameter tensors."""
    return tally.squares.cpu().double().numpy()
