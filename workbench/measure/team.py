"""The processes that share the work under torchrun. Alone, each function is the identity."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, distributed, nn

from workbench.context import set_to
from workbench.errors import WorkbenchError
from workbench.models.devices import best_device

Value = TypeVar("Value")

_is_together: ContextVar[bool] = ContextVar("is_together", default=False)
"""Not so in a user's own process group, whose other processes may never come this way."""


@contextmanager
def joined() -> Iterator[None]:
    """Join the other processes, if torchrun started this one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if (device := best_device()).type == "cuda":
        torch.cuda.set_device(device)
    has_nccl = device.type == "cuda" and distributed.is_nccl_available()
    distributed.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
    try:
        with set_to(_is_together, True):
            yield
    finally:
        distributed.destroy_process_group()


def size() -> int:
    return distributed.get_world_size() if _is_together.get() else 1


def rank() -> int:
    return distributed.get_rank() if size() > 1 else 0


def by_leader(action: Callable[[], Value]) -> Value:
    """Only the first process acts, and all get its result, or its error."""
    if size() == 1:
        return action()
    outcome: list[Any] = [None]
    if rank() == 0:
        try:
            with set_to(_is_together, False):
                outcome = [action()]
        except (WorkbenchError, OSError) as error:
            outcome = [error]
    distributed.broadcast_object_list(outcome)
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


def share_of(items: Sequence[Value]) -> Sequence[Value]:
    return items[len(items) * rank() // size() : len(items) * (rank() + 1) // size()]


def gathered(part: list[Value]) -> list[Value]:
    """Every process's list, joined in order."""
    if size() == 1:
        return part
    parts: list[Any] = [None] * size()
    distributed.all_gather_object(parts, part)
    return [item for one in parts for item in one]


def turns_of(items: Sequence[Value]) -> Sequence[Value]:
    """Like `share_of`, but even where the first items cost more than the last."""
    return items[rank() :: size()]


def in_turn(part: list[Value]) -> list[Value]:
    """Every process's results of `turns_of`, in the order of the items."""
    places = gathered(list(range(rank(), size() * len(part), size())))
    return [one for _, one in sorted(zip(places, gathered(part), strict=True), key=itemgetter(0))]


def summed(values: np.ndarray) -> np.ndarray:
    if size() > 1:
        distributed.all_reduce(torch.from_numpy(values))
    return values


def averaged(values: Tensor) -> Tensor:
    if size() > 1:
        distributed.all_reduce(values)
    return values / size()


def replicated(module: nn.Module) -> nn.Module:
    """The module, with its gradients averaged over the processes."""
    if size() == 1:
        return module
    return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)


def share_buffers(module: nn.Module) -> None:
    """Batch norm's statistics drift apart; the first process's are the ones that are saved."""
    for buffer in module.buffers() if size() > 1 else ():
        shared = buffer.contiguous()
        distributed.broadcast(shared, 0)
        buffer.copy_(shared)
