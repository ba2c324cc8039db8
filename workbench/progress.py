"""Progress bars for work that lasts: tqdm's, unless a panel is listening."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from workbench.context import set_to

Item = TypeVar("Item")
Listener = Callable[[str, float], None]
"""Receives what is being done, and the share of it that is finished."""

PATIENCE_SECONDS = 0.7

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def reporting_to(listener: Listener) -> AbstractContextManager[None]:
    return set_to(_listener, listener)


@contextmanager
def progress(task: str) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share of `task` that is finished."""
    if listener := _listener.get():
        yield lambda share: listener(task, share)
        return
    if os.environ.get("RANK", "0") != "0":  # under torchrun, one process speaks for all
        yield lambda share: None
        return
    from tqdm.auto import tqdm

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left"
    bar: Any = tqdm(total=1.0, desc=task, delay=PATIENCE_SECONDS, leave=False, bar_format=layout)
    try:
        yield lambda share: bar.update(min(share, 1.0) - bar.n)
    finally:
        bar.n = bar.total  # a notebook keeps an unfinished bar, in red, though a loop may end early
        bar.close()


def track(items: Sequence[Item], task: str) -> Iterator[Item]:
    with progress(task) as report:
        for done, item in enumerate(items, 1):
            yield item
            report(done / len(items))
