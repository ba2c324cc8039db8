"""Pillow works on one core and lets others run, so a batch's pictures are done side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")


def in_threads(work: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
    """Like `map`, on as many threads as torch has, each taking one stretch of the calls."""
    calls = list(zip(*arguments, strict=True))
    threads = min(torch.get_num_threads(), len(calls) // 2)
    if threads < 2:
        return [work(*call) for call in calls]

    def stretch(number: int) -> list[Result]:
        start, end = (len(calls) * edge // threads for edge in (number, number + 1))
        return [work(*call) for call in calls[start:end]]

    with ThreadPoolExecutor(threads) as pool:
        return [result for results in pool.map(stretch, range(threads)) for result in results]
