"""Pillow works on one core and lets others run, so a batch's pictures are done side by side."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")

PIXELS_PER_THREAD = 300_000
"""Fewer are done before a thread has started."""


def in_threads(
    work: Callable[..., Result], pictures: Sequence[Any], *arguments: Iterable[Any]
) -> list[Result]:
    """Like `map`, on as many threads as torch has, each taking one stretch of the calls.

    `pictures` are pictures or their samples.
    """
    calls = list(zip(pictures, *arguments, strict=True))
    pixels = sum(math.prod(getattr(one, "size", ())) for one in pictures)
    threads = min(torch.get_num_threads(), len(calls), pixels // PIXELS_PER_THREAD)
    if threads < 2:
        return [work(*call) for call in calls]

    def stretch(number: int) -> list[Result]:
        start, end = (len(calls) * edge // threads for edge in (number, number + 1))
        return [work(*call) for call in calls[start:end]]

    with ThreadPoolExecutor(threads) as pool:
        return [result for results in pool.map(stretch, range(threads)) for result in results]
