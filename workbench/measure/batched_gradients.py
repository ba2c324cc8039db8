"""Every image's gradient norm from one backward pass over a batch.

In eval mode images don't mix, so they can be told apart wherever a parameter meets them. Those
places are found by watching torch's functions, not modules, so a class token, a layer scale or a
weight that is used twice is no special case.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.hooks import RemovableHandle

from workbench.formulas import per_image
from workbench.models.taps import flattened, tensors_in

CONVOLUTION = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}
ARGUMENTS = {
    "conv2d": ("input", "weight", "bias", *CONVOLUTION),
    "linear": ("input", "weight", "bias"),
    "batch_norm": ("input", "running_mean", "running_var", "weight", "bias"),
    "layer_norm": ("input", "normalized_shape", "weight", "bias"),
    "group_norm": ("input", "num_groups", "weight", "bias"),
    "rms_norm": ("input", "normalized_shape", "weight"),
}
BROADCASTING = {"add", "sub", "mul", "div", "addcmul", "scaled_dot_product_attention"}
MOST_GATHERED_BYTES = 128 * 1024**2


class UnbatchableError(Exception):
    """A parameter meets the images in a way that has no rule here."""


class Tally:
    """Per parameter tensor: the sum of the gradients so far, and each one's squared norm."""

    def __init__(self, parameters: Sequence[Tensor], count: int) -> None:
        self.sums = [torch.zeros_like(parameter) for parameter in parameters]
        # In one piece: small tensors left among the activations would keep that memory from reuse.
        self.squares = parameters[0].new_zeros(count, len(parameters))
        self._filled = [0] * len(parameters)

    def add(self, place: int, squares: Tensor, summed: Tensor) -> None:
        start = self._filled[place]
        self._filled[place] += len(squares)
        self.sums[place] += summed
        self.squares[start : self._filled[place], place] = squares

    def skip_to(self, row: int) -> None:
        """A parameter that the loss didn't reach has gradients of zero."""
        self._filled = [row] * len(self._filled)

    def add_each(self, place: int, gradients: Iterable[Tensor]) -> None:
        if isinstance(gradients, Tensor):
            squares = gradients[..., None].square().sum(tuple(range(1, gradients.ndim + 1)))
            self.add(place, squares, gradients.sum(0))
            return
        for gradient in gradients:
            self.add(place, gradient.square().sum()[None], gradient)


class Watcher(TorchFunctionMode):
    """Run the network on one batch inside `watching`, then call `backward` for each loss."""

    def __init__(self, network: nn.Module, images: int) -> None:
        super().__init__()
        self._network, self._images = network, images
        self._parameters = list(network.parameters())
        self._places = {id(one): place for place, one in enumerate(self._parameters)}
        self._weights: dict[int, Tensor] = {id(one): one for one in self._parameters}
        """The parameters, and whatever was computed from them without an image."""
        self._uses: Counter[int] = Counter()
        self._starts = [torch.zeros((), requires_grad=True)]
        self._hooks: list[RemovableHandle] = []
        self._tally: Tally | None = None
        self._gathered: dict[int, Tensor] = {}
        """Each image's whole gradient, for parameters that are used twice or through others."""
        self._gathered_bytes = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Only the network's own forward is watched, not the teacher's nor the losses."""

        def enter(module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            marked = inputs[0] + self._starts[0]  # all that comes of the images requires a gradient
            inside.enter_context(self)
            return marked

        with (
            ExitStack() as inside,
            self._network.register_forward_pre_hook(enter),
            self._network.register_forward_hook(lambda *_: inside.close()),
        ):
            yield

    def backward(self, loss: Tensor, tally: Tally) -> None:
        """`loss` is the sum of the images' own losses."""
        self._tally, self._gathered, self._gathered_bytes = tally, {}, 0
        try:
            torch.autograd.grad(loss, self._starts, retain_graph=True, allow_unused=True)
        finally:
            self._tally = None
        for place, gradients in self._gathered.items():
            tally.add_each(place, gradients)

    def close(self) -> None:
        """Hooks and the tensors that they sit on hold each other, out of the collector's sight."""
        for hook in self._hooks:
            hook.remove()

    # The forward pass

    def __torch_function__(
        self, func: Callable, types: Any, args: Any = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        tensors = tensors_in([*args, *kwargs.values()])
        weights = [one for one in tensors if id(one) in self._weights]
        if not weights or not torch.is_grad_enabled():
            return func(*args, **kwargs)
        name = getattr(func, "__name__", "").strip("_")
        others = [one for one in tensors if id(one) not in self._weights]
        if name in ARGUMENTS and any(one.requires_grad for one in others):
            given = dict(zip(ARGUMENTS[name], args, strict=False)) | kwargs
            if len(args) <= len(ARGUMENTS[name]) and id(given["input"]) not in self._weights:
                return self._layer(name, func, given)
        elif shape := self._spread_over(name, args, weights, others):
            copies = {id(one): self._copy_per_image(one, shape) for one in weights}
            return func(
                *(copies.get(id(one), one) for one in args),
                **{key: copies.get(id(one), one) for key, one in kwargs.items()},
            )
        result = func(*args, **kwargs)
        if made := [one for one in tensors_in([result]) if one.requires_grad]:
            if not any(one.requires_grad for one in others):
                self._uses.update(map(id, weights))
                self._weights |= {id(one): one for one in made}
            elif name not in ("to", "type_as"):
                raise UnbatchableError(name)
        return result

    def _spread_over(
        self, name: str, args: Any, weights: list[Tensor], others: list[Tensor]
    ) -> Sequence[int] | None:
        """The shape of the batch over which this call broadcasts its weights, if it does."""
        if name == "expand":
            shape = flattened(args[1:])
        elif name in BROADCASTING and others:
            shape = list(max((one.shape for one in others), key=lambda one: (len(one), one[:1])))
        else:
            return None
        is_shared = all(one.ndim < len(shape) or one.shape[:1] == (1,) for one in weights)
        is_batch = bool(shape) and shape[0] > 0 and shape[0] % self._images == 0
        return shape if is_shared and is_batch else None

    def _copy_per_image(self, weight: Tensor, shape: Sequence[int]) -> Tensor:
        padded = weight.detach().reshape((1,) * (len(shape) - weight.ndim) + weight.shape)
        copy = padded.expand(shape[0], *padded.shape[1:]).requires_grad_()
        self._starts.append(copy)
        self._uses[id(weight)] += 1

        def receive(gradient: Tensor) -> None:
            self._give(weight, gradient.reshape(self._images, -1, *weight.shape).sum(1))

        self._on_backward(copy, receive)
        return copy

    def _layer(self, name: str, func: Callable, given: dict[str, Any]) -> Tensor:
        """It runs on detached weights, so autograd computes no gradient that is not wanted."""
        inputs, weight, bias = given.pop("input"), given.pop("weight"), given.pop("bias", None)
        if inputs.shape[0] % self._images or isinstance(given.get("padding"), str):
            raise UnbatchableError(name)
        is_first, leading = not self._uses, inputs.shape[:-1]
        self._uses.update(id(one) for one in (weight, bias) if one is not None)
        if name == "linear":
            inputs = inputs.flatten(0, -2)  # its output is then no view, and keeps its hook
        affine = {"weight": weight} | ({} if bias is None else {"bias": bias})
        detached = {key: one if one is None else one.detach() for key, one in affine.items()}
        output = func(inputs.detach() if is_first else inputs, **detached, **given)
        if is_first:
            self._starts.append(output.requires_grad_())
            output = output.clone()
        rule = {"conv2d": self._convolution, "linear": self._linear}.get(name)
        rule = rule or partial(
            self._norm, partial(func, **given), name in ("batch_norm", "group_norm")
        )
        self._on_backward(output, partial(rule, inputs.detach(), weight, bias, given))
        return output.unflatten(0, leading) if name == "linear" else output

    def _on_backward(self, tensor: Tensor, action: Callable[[Tensor], None]) -> None:
        def hook(gradient: Tensor) -> None:
            if self._tally:
                action(gradient)

        self._hooks.append(tensor.register_hook(hook))

    # The backward pass

    def _convolution(
        self, inputs: Tensor, weight: Tensor, bias: Tensor | None, given: dict, gradient: Tensor
    ) -> None:
        geometry, kernel = CONVOLUTION | given, weight.shape[2:]
        groups, rows = geometry.pop("groups"), self._rows(gradient.movedim(1, -1))
        if groups == 1 and (kernel.numel() == 1 or rows.shape[1] <= per_image.FEW_POSITIONS):
            seen = per_image.patches(inputs, kernel, **geometry).reshape(*rows.shape[:2], -1)
            self._matrix(
                seen, rows, weight, lambda flat: flat.unflatten(-1, (*kernel, -1)).movedim(-1, -3)
            )
        else:
            each = per_image.of_convolution(
                inputs, gradient, self._images, weight, groups=groups, **geometry
            )
            self._give(weight, each)
        if bias is not None:
            self._give(bias, rows.sum(1))

    def _linear(
        self, inputs: Tensor, weight: Tensor, bias: Tensor | None, given: dict, gradient: Tensor
    ) -> None:
        self._matrix(self._rows(inputs), rows := self._rows(gradient), weight, lambda flat: flat)
        if bias is not None:
            self._give(bias, rows.sum(1))

    def _matrix(
        self, inputs: Tensor, rows: Tensor, weight: Tensor, shaped: Callable[[Tensor], Tensor]
    ) -> None:
        if self._tally and self._is_sole_use(weight) and per_image.gram_pays(rows.shape[1], weight):
            squares, summed = per_image.by_gram(inputs, rows)
            self._tally.add(self._places[id(weight)], squares, shaped(summed))
        else:
            self._give(weight, shaped(rows.mT @ inputs))

    def _norm(
        self,
        normalise: Callable[[Tensor], Tensor],
        channels_come_first: bool,
        inputs: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        given: dict,
        gradient: Tensor,
    ) -> None:
        for parameter, terms in ((weight, normalise(inputs).mul_(gradient)), (bias, gradient)):
            if parameter is not None:
                terms = terms.movedim(1, -1) if channels_come_first else terms
                self._give(parameter, terms.reshape(self._images, -1, *parameter.shape).sum(1))

    def _rows(self, channels_last: Tensor) -> Tensor:
        return channels_last.reshape(self._images, -1, channels_last.shape[-1])

    def _is_sole_use(self, weight: Tensor) -> bool:
        return id(weight) in self._places and self._uses[id(weight)] == 1

    def _give(self, weight: Tensor, gradients: Iterable[Tensor]) -> None:
        """Each image's gradient of a parameter, or of something computed from parameters."""
        if id(weight) not in self._weights:
            return
        assert self._tally
        if self._is_sole_use(weight):
            self._tally.add_each(self._places[id(weight)], gradients)
            return
        if self._images * (weight.nbytes + self._gathered_bytes) > MOST_GATHERED_BYTES:
            raise UnbatchableError("memory")
        self._gathered_bytes += weight.nbytes
        stacked = gradients if isinstance(gradients, Tensor) else torch.stack(list(gradients))
        found = torch.autograd.grad(
            weight,
            self._parameters,
            stacked,
            retain_graph=True,
            allow_unused=True,
            is_grads_batched=True,
        )
        for place, each in enumerate(found):
            if each is not None:
                self._gathered[place] = each + self._gathered.get(place, 0)
