"""Finding the logits in whatever a forward returns."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

RESHAPING = ("View", "Reshape", "Squeeze", "Unsqueeze", "Select", "Slice", "Clone", "Alias")


def ends_in_sigmoid(output: Tensor) -> bool:
    """One number between 0 and 1 could be a logit too, so only its graph can tell."""
    step = output.grad_fn
    while step is not None and step.name().startswith(RESHAPING):
        step = step.next_functions[0][0]
    return step is not None and step.name().startswith("Sigmoid")


def logits_in(output: Any, images: int, class_count: int | None) -> Tensor | None:
    """None if there are none, or if several tensors could be them."""
    if isinstance(output, Tensor):
        if output.shape[:1] == (images,) and all(side == 1 for side in output.shape[2:]):
            return output.reshape(images, -1)
        return output.reshape(1, -1) if images == 1 and output.ndim <= 1 else None  # a squeeze()
    named = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", None)
    if named is not None:
        return logits_in(named, images, class_count)
    if not isinstance(output, Mapping | tuple | list):
        return None
    parts = output
    if isinstance(output, Mapping):
        parts = [part for key, part in output.items() if "aux" not in str(key).lower()]
    found = [logits_in(part, images, class_count) for part in parts if isinstance(part, Tensor)]
    rows = [part for part in found if part is not None and part.is_floating_point()]
    # Among (features, logits), the class count tells; among (logits, auxiliary logits), order does.
    fitting = [part for part in rows if part.shape[1] == class_count]
    if isinstance(output, Mapping) and len(fitting) > 1:
        return None
    if not fitting and len({part.shape[1] for part in rows}) > 1:
        return None
    return next(iter(fitting or rows), None)
