"""A private, frozen snapshot of a model that is ready to run."""

import copy
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from workbench.errors import WorkbenchError, first_line
from workbench.files import digest
from workbench.models.anatomy import Anatomy
from workbench.models.copies import private_copy
from workbench.models.devices import best_device, seed_device
from workbench.models.folding import Twin, folded
from workbench.models.heads import linear_layers
from workbench.models.layouts import probe_inputs
from workbench.models.model import Model, weights_digest
from workbench.models.outputs import ends_in_sigmoid, logits_in
from workbench.models.taps import differentiable, hooked

BATCH_PIXELS = 8 * 224 * 224
"""Larger batches are slower on a CPU: their buffers go back to the system after every layer."""


def crashes_channels_last(module: nn.Module) -> bool:
    """oneDNN's backward pass corrupts memory on these; MobileOne and RepVGG begin with one."""
    return (
        isinstance(module, nn.Conv2d)
        and module.kernel_size == (1, 1)
        and module.stride != (1, 1)
        and module.in_channels < 16
    )


def _with_plain_gradient(path: str, module: nn.Module, inputs: Any, output: Any) -> None:
    """For one image, torch's batch norm can misread a gradient that comes back from tokens, as in
    EfficientFormer: its strides pass for channels-last and for contiguous alike."""
    if isinstance(output, Tensor) and output.requires_grad:
        strides = output.shape, output.stride()
        output.register_hook(lambda gradient: gradient.new_empty_strided(*strides).copy_(gradient))


class Classifier:
    def __init__(
        self, name: str, model: Model, device: torch.device | None = None, is_private: bool = False
    ) -> None:
        """The network is copied, unless it `is_private` already."""
        self.name, self.device = name, device or best_device()
        self._wrapper: nn.Module | None = None
        self.may_halve_precision = True
        self._twin: Callable[[], Twin | None] | None = None
        with differentiable():
            network = model.network if is_private else private_copy(model.network)
            self.network = network.to(self.device, torch.float32).eval().requires_grad_(False)
            self.model = replace(model, network=self.network)
            self.preprocessing = model.preprocessing
            self.probes = probe_inputs(self.preprocessing.depth, self.preprocessing.size)
            self._norms = [
                path
                for path, m in self.network.named_modules()
                if isinstance(m, nn.BatchNorm2d | nn.SyncBatchNorm)
            ]
            heads = list(linear_layers(self.network).values())
            self._head_width = len(heads[-1].weight) if heads else None
            self._answers = self._first_run()
            self.gives_probabilities = self._gives_probabilities()

    def _gives_probabilities(self) -> bool:
        if self._answers.shape[1] == 1:
            return ends_in_sigmoid(self.raw(self.probes[:2].clone().requires_grad_()))
        sums = self._answers.sum(1)
        return bool(self._answers.min() >= 0 and (sums - 1).abs().max() < 1e-4)

    def _first_run(self) -> Tensor:
        """Channels-last is much faster on a CPU, but a forward that calls `view` may refuse it."""
        layouts = (torch.channels_last, torch.contiguous_format)
        is_unsafe = any(map(crashes_channels_last, self.network.modules()))
        for self._layout in layouts[1:] if is_unsafe else layouts:
            try:
                self.network.to(memory_format=self._layout)
                with torch.no_grad():
                    answers = self.raw(self.probes[:2]).cpu()
            except WorkbenchError:
                raise
            except Exception as error:
                failure = error
                continue
            if not answers.isfinite().all():
                raise WorkbenchError(
                    f"{self.name} gives NaN or infinite outputs; check its weights."
                )
            return answers
        shape = "×".join(map(str, self.probes.shape[1:]))
        raise WorkbenchError(
            f"{self.name} fails on a {shape} input ({first_line(failure)}); give load_model the "
            "size= and channels= that it was built for."
        ) from failure

    @property
    def output_count(self) -> int:
        """The classes that the network tells apart; one output means two."""
        return len(self.model.spec.outputs or ()) or max(2, self._answers.shape[1])

    @property
    def batch_size(self) -> int:
        height, width = self.preprocessing.size
        return max(1, BATCH_PIXELS // (height * width)) * (1 if self.device.type == "cpu" else 8)

    def parts(self, batch: Tensor) -> list[Tensor]:
        """Of about `batch_size` each, and even, since a small remainder runs slowly."""
        return list(batch.tensor_split(max(1, round(len(batch) / self.batch_size))))

    @cached_property
    def anatomy(self) -> Anatomy:
        return Anatomy(self.name, self.network, self, self.probes, self.fingerprint)

    @cached_property
    def fingerprint(self) -> str:
        """The key of its cached results. Its answers and its code show an edited `forward`."""
        kinds = dict.fromkeys(kind for one in self.network.modules() for kind in type(one).__mro__)
        methods = (one for kind in kinds for one in vars(kind).values() if inspect.isfunction(one))
        code = [
            (one.__code__.co_code.hex(), one.__code__.co_names)
            for one in methods
            if not str(one.__module__).startswith("torch.")
        ]
        return digest(self.identity, weights_digest({"": self._answers}), code)

    @cached_property
    def identity(self) -> str:
        """A hash of weights, layers and preprocessing, which is the same on every machine."""
        tensors = dict(self.network.named_parameters()) | dict(self.network.named_buffers())
        modules = [(path, type(m).__name__) for path, m in self.network.named_modules()]
        return digest(
            weights_digest(tensors),
            modules,
            self.preprocessing.model_dump(),
            self.model.spec.outputs,
        )

    @cached_property
    def build(self) -> str:
        """A hash of what decides its speed: its layers, their settings, and the input's size."""
        modules = [(type(one).__name__, one.extra_repr()) for one in self.network.modules()]
        return digest(modules, [one.shape for one in self.network.parameters()], self.probes.shape)

    @cached_property
    def training_identity(self) -> str:
        """With the rates that act only in training, such as dropout's and batch norm's."""
        attributes = (vars(module).items() for module in self.network.modules())
        return digest(
            self.identity, [{k: v for k, v in one if isinstance(v, float)} for one in attributes]
        )

    @cached_property
    def training_fingerprint(self) -> str:
        with self.in_training(), torch.no_grad():
            answers = weights_digest({"": self.raw(self.probes)})
        return digest(self.fingerprint, self.training_identity, answers)

    def train(self, frozen_norms: bool) -> None:
        for module in self.network.train().modules():
            if frozen_norms and isinstance(module, _BatchNorm):
                module.eval()

    @contextmanager
    def in_training(self, frozen_norms: bool = False) -> Iterator[None]:
        """In train mode with seeded dropout, and afterwards exactly as before."""
        before = [(buffer, buffer.clone()) for buffer in self.network.buffers()]
        with torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
            seed_device(self.device, 0)
            self.train(frozen_norms)
            try:
                yield
            finally:
                self.network.eval()
                for buffer, values in before:
                    buffer.data.copy_(values)

    def raw(self, inputs: Tensor) -> Tensor:
        """The network's own outputs, images × outputs."""
        # Always a copy, since a forward may normalise its input in place.
        inputs = inputs.to(self.device, memory_format=self._layout, copy=True)
        is_at_risk = len(inputs) == 1 and torch.is_grad_enabled()
        with hooked(self.network, self._norms if is_at_risk else (), _with_plain_gradient):
            output = (self.network if self._wrapper is None else self._wrapper)(inputs)
        return self.raw_in(output, len(inputs))

    def raw_in(self, output: Any, images: int) -> Tensor:
        found = logits_in(output, images, self._head_width)
        if found is None:
            raise WorkbenchError(
                f"{self.name} returns a {type(output).__name__} in which the logits can't be told; "
                "make forward return images × classes, alone or under the key 'logits'."
            )
        return found

    def __call__(self, inputs: Tensor) -> Tensor:
        """Logits, images × classes."""
        return self.as_logits(self.raw(inputs))

    def as_logits(self, logits: Tensor) -> Tensor:
        if self.gives_probabilities:
            is_sigmoid = logits.shape[1] == 1
            logits = logits.logit(1e-7) if is_sigmoid else logits.clamp_min(1e-30).log()
        if logits.shape[1] == 1:
            logits = torch.cat([-logits, logits], dim=1) / 2
        outputs = self.model.spec.outputs
        return logits if outputs is None else logits[:, list(outputs)]

    def settle(self) -> "Classifier":
        """Promise that its weights will never change, so that `quick` may fold them."""
        self._twin = cache(
            lambda: folded(self.network, lambda one: self._on(one).raw(self.probes[:1]))
        )
        return self

    def quick(self, paths: Iterable[str] = ()) -> "Classifier":
        """One that gives the same logits, and the same at these layers, and may be quicker."""
        is_plain = not any(
            one.training or one._forward_hooks or one._forward_pre_hooks
            for one in self.network.modules()
        )
        twin = self._twin() if self._twin and is_plain else None
        return self._on(twin.network) if twin and twin.altered.isdisjoint(paths) else self

    def _on(self, network: nn.Module) -> "Classifier":
        other = copy.copy(self)
        other.network, other._twin = network, None
        return other

    def stand_in_for(self, wrapper: nn.Module, network: nn.Module) -> None:
        """From now on run the user's own module, of which this was a snapshot, as it is."""
        self._wrapper, self.network, self._layout = wrapper, network, torch.preserve_format

    def variant(self, **changes: Any) -> "Classifier":
        """The same network, not a copy, with other `preprocessing` or `outputs`."""
        other = copy.copy(self)
        other.revise(**changes)
        other.preprocessing = other.model.preprocessing
        other.probes = probe_inputs(other.preprocessing.depth, other.preprocessing.size)
        vars(other).pop("anatomy", None)
        other.fingerprint = digest(self.fingerprint, repr(changes))
        return other

    def revise(self, note: str | None = None, **changes: Any) -> None:
        """Change what the outputs are called or which are used."""
        self.model = self.model.revised(note, **changes)
        for stale in ("fingerprint", "identity", "training_fingerprint", "training_identity"):
            vars(self).pop(stale, None)
