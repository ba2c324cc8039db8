"""Exercises in which the learner writes a formula, with the slips that each one recognises."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from workbench.errors import first_line
from workbench.formulas import cam
from workbench.formulas.distributions import js_divergence, kl_divergence, log_soft_labels

Trial = tuple[Any, ...]


@dataclass(frozen=True)
class Formula:
    """The learner's function takes NumPy arrays, and these take the same as tensors."""

    trials: Callable[[np.random.Generator], Iterator[Trial]]
    right: Callable[..., Tensor]
    slips: Mapping[str, Callable[..., Tensor]]
    """What to say when the answer is what this function gives."""
    overflow: str = "It gives NaN or infinity; look for a division by 0 or the log of 0."

    def __call__(self, answer: Callable[..., Any]) -> str | None:
        """What is wrong with the function: "" if that can't be told, and None if nothing is."""
        for trial in self.trials(np.random.default_rng(0)):
            tensors = [torch.tensor(one) for one in trial]
            try:
                with np.errstate(all="ignore"):
                    given = answer(*trial)
                if given is None or given is ...:
                    raise UnansweredError
                found = np.asarray(given, float)
            except UnansweredError:
                raise
            except Exception as error:
                return f"Your function raised {type(error).__name__}: {first_line(error)}."
            if not _is_close(found, wanted := self.right(*tensors)):
                return self._fault(found, wanted, tensors)
        return None

    def _fault(self, found: np.ndarray, wanted: Tensor, tensors: list[Tensor]) -> str:
        if known := [text for text, slip in self.slips.items() if _is_close(found, slip(*tensors))]:
            return known[0]
        if found.shape != wanted.shape:
            return f"The result has the shape {found.shape}, and should have {tuple(wanted.shape)}."
        return "" if np.isfinite(found).all() else self.overflow


class UnansweredError(Exception):
    """The exercise still holds its `...`."""


def _is_close(found: np.ndarray, wanted: Tensor) -> bool:
    return found.shape == wanted.shape and np.allclose(found, wanted, rtol=1e-4, atol=1e-7)


def _logits(draw: np.random.Generator) -> Iterator[Trial]:
    yield draw.normal(0, 3, (4, 5)), 4.0
    yield np.array([[120.0, -80, 210], [5.2, 0.3, 1.8]]), 0.25


def _grids(draw: np.random.Generator) -> Iterator[Trial]:
    yield draw.random((6, 4, 5)), draw.normal(size=(6, 4, 5))


def _gradients(draw: np.random.Generator) -> Iterator[Trial]:
    yield (draw.normal(0.5, 2, (8, 5)),)


def _distributions(draw: np.random.Generator) -> Iterator[Trial]:
    yield from (tuple(draw.dirichlet(np.ones(classes), 2)) for classes in (2, 6))


def _js(a: Tensor, b: Tensor) -> Tensor:
    return js_divergence(a.log(), b.log())


def _unclipped(activations: Tensor, gradients: Tensor) -> Tensor:
    return (activations * gradients.mean((1, 2), keepdim=True)).sum(0)


SOFTEN = Formula(
    _logits,
    lambda logits, temperature: log_soft_labels(logits, temperature).exp(),
    {
        "That is the softmax at T = 1; use the temperature.": lambda z, t: z.softmax(1),
        "A higher T should flatten the labels: divide by it.": lambda z, t: (z * t).softmax(1),
        "Each row is an image, so rows should sum to 1.": lambda z, t: (z / t).softmax(0),
        "Each row should sum to 1, not the whole array.": (
            lambda z, t: (z / t).flatten().softmax(0).view_as(z)
        ),
        "Divide the logits by T, not the probabilities.": lambda z, t: z.softmax(1) / t,
    },
    "Nearly! With logits like 210, exp overflows. Take each row's largest away first.",
)
GRADCAM = Formula(
    _grids,
    lambda activations, gradients: cam.gradcam(activations[None], gradients[None])[0],
    {
        "Nearly! Keep only the positive part, which is the evidence for the class.": _unclipped,
        "That is HiResCAM. Grad-CAM first averages each channel's gradient over the grid.": (
            lambda a, g: (a * g).sum(0).relu()
        ),
        "Sum over the channels; you took their mean.": lambda a, g: (
            _unclipped(a, g).relu() / len(a)
        ),
        "Average the gradient over the grid; you summed it.": (
            lambda a, g: _unclipped(a, g).relu() * a[0].numel()
        ),
    },
)
VARIANCE = Formula(
    _gradients,
    lambda gradients: gradients.var(0).sum(),
    {
        "Nearly! Divide by n − 1, which in NumPy is ddof=1.": lambda g: g.var(
            0, correction=0
        ).sum(),
        "Sum over the parameters; you took their mean.": lambda g: g.var(0).mean(),
        "The variance is across the images, which are the rows.": lambda g: g.var(1).sum(),
        "Take each parameter's variance by itself, and then add them up.": lambda g: g.var(),
    },
)
JS = Formula(
    _distributions,
    _js,
    {
        "That is in bits; use the natural logarithm.": lambda a, b: _js(a, b) / np.log(2),
        "That is the JS distance, as SciPy gives it; square it.": lambda a, b: _js(a, b).sqrt(),
        "Nearly! Each of the two KLs counts half.": lambda a, b: 2 * _js(a, b),
        "Compare each with their mean, not with the other.": (
            lambda a, b: (kl_divergence(a.log(), b.log()) + kl_divergence(b.log(), a.log())) / 2
        ),
    },
)
