"""What hints take from a network's layers: the same for teacher and student."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from workbench.distill.hints import HINT_METHODS
from workbench.distill.hints.base import Reading
from workbench.distill.recipe import Hint, Recipe
from workbench.errors import WorkbenchError, listing
from workbench.formulas.cam import attention, gradcam
from workbench.models.classifier import Classifier
from workbench.models.devices import mixed_precision
from workbench.models.layouts import Layer
from workbench.models.taps import tapped
from workbench.names import STUDENT


@dataclass(frozen=True)
class Tap:
    model: str
    layer: Layer
    reading: Reading

    @property
    def channels(self) -> int:
        return self.layer.channels if self.reading in ("features", "pooled") else 1

    @property
    def bytes_per_image(self) -> int:
        return 4 * self.channels * (1 if self.reading == "pooled" else self.layer.cells)


@dataclass(frozen=True)
class Pair:
    hint: Hint
    source: Tap
    student: Tap


def pairs_of(recipe: Recipe, model: Callable[[str], Classifier]) -> tuple[Pair, ...]:
    """The layers of each hint, or an error that says why it can't be."""
    pairs = []
    for hint in recipe.hints:
        name, method = hint.teacher or recipe.teachers[0], HINT_METHODS[hint.method]
        if name not in (*recipe.teachers, STUDENT):
            raise WorkbenchError(
                f"The hint {hint.title} names a teacher other than the recipe's "
                f"({listing(recipe.teachers)}); add it to teachers=."
            )
        source, ours = (
            model(name).anatomy[hint.teacher_layer],
            model(STUDENT).anatomy[hint.student_layer],
        )
        is_vector = 1 in (source.cells, ours.cells)
        if method.compares_positions and is_vector:
            raise WorkbenchError(
                f"The hint {hint.title} compares positions, but one of its layers has only "
                "one; choose an earlier layer, or the method 'fitnet'."
            )
        if max(map(min, source.grid, ours.grid)) < method.smallest_grid:
            raise WorkbenchError(
                f"The hint {hint.title} would teach nothing on a grid under {method.smallest_grid} "
                "cells a side; choose earlier layers."
            )
        order = list(model(STUDENT).anatomy.calls)
        if name == STUDENT and order.index(source.path) >= order.index(ours.path):
            raise WorkbenchError(
                f"The self-hint {hint.title} must come from a shallower layer; swap or change them."
            )
        reading = "pooled" if hint.pooled or (is_vector and method.shares_grid) else method.reads
        pairs.append(Pair(hint, Tap(name, source, reading), Tap(STUDENT, ours, reading)))
    return tuple(pairs)


class Pass:
    """One forward pass, whose tapped layers can then be read in float32."""

    def __init__(self, classifier: Classifier, inputs: Tensor, taps: Sequence[Tap]) -> None:
        explained = [tap.layer.path for tap in taps if tap.reading == "gradcam"]
        self._is_learning = torch.is_grad_enabled()
        with (
            torch.set_grad_enabled(self._is_learning or bool(explained)),
            _twice_differentiable() if self._is_learning and explained else nullcontext(),
            mixed_precision(classifier.device) if classifier.may_halve_precision else nullcontext(),
            tapped(
                classifier.network, [tap.layer.path for tap in taps], explained
            ) as self._outputs,
        ):
            self.logits = classifier(inputs).float()

    def read(self, tap: Tap, classes: Tensor) -> Tensor:
        """Images × channels × height × width. `classes` are what a Grad-CAM explains."""
        layer, output = tap.layer, self._outputs[tap.layer.path]
        grid = layer.as_grid(output).float()
        match tap.reading:
            case "features":
                return grid
            case "pooled" if layer.prefix:
                return layer.as_tokens(output)[:, :, :1, None].float()
            case "pooled":
                return grid.mean((2, 3), keepdim=True)
            case "attention":
                return attention(grid)[:, None]
        (gradient,) = torch.autograd.grad(
            self.logits,
            output,
            functional.one_hot(classes, self.logits.shape[1]).to(self.logits),
            retain_graph=True,
            create_graph=self._is_learning,
            materialize_grads=True,
        )
        return gradcam(grid, layer.as_grid(gradient).float())[:, None]


class _PlainHardSigmoid(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.hardsigmoid:
            return functional.relu6(args[0] + 3) / 6
        return func(*args, **kwargs or {})


@contextmanager
def _twice_differentiable() -> Iterator[None]:
    """Fused attention, and the hard sigmoid in MobileNetV3, have no second derivative."""
    with sdpa_kernel(SDPBackend.MATH), _PlainHardSigmoid():
        yield
