"""Finding pictures that are the same, or the same but for size, compression or brightness."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from workbench.data.decoding import SKETCH_SIDE
from workbench.data.samples import Sample

NEAR = 0.1
"""The largest root-mean-square difference of two sketches, in units of their own contrast."""
MOST_COPIES = 12
"""More pictures than this that all look alike come from a fixed camera; they aren't copies."""


def families(samples: Sequence[Sample], by_group: bool = False) -> np.ndarray:
    """A number per sample, shared by copies of one picture and, if asked, by members of a group."""
    links = _same(sample.picture_digest for sample in samples) + _near(samples)
    if by_group:
        links += _same(sample.group for sample in samples)
    return _components(len(samples), links)


def related(
    known: Sequence[Sample], others: Sequence[Sample], by_group: bool = False
) -> list[Sample]:
    """Those of `others` that are in a family with one of `known`."""
    family = families([*known, *others], by_group)
    is_related = np.isin(family[len(known) :], family[: len(known)])
    return list(compress(others, is_related))


def _same(keys: Iterable[str | None]) -> list[tuple[int, int]]:
    first: dict[str, int] = {}
    return [(first.setdefault(key, row), row) for row, key in enumerate(keys) if key is not None]


def _near(samples: Sequence[Sample]) -> list[tuple[int, int]]:
    rows = [row for row, sample in enumerate(samples) if sample.sketch]
    if len(rows) < 2:
        return []
    from scipy.spatial import KDTree

    pixels = np.frombuffer(b"".join(samples[row].sketch for row in rows), np.uint8)
    sketches = pixels.reshape(len(rows), -1, 3).astype(np.float32)
    sketches -= sketches.mean(1, keepdims=True)
    contrast = sketches.std((1, 2))
    textured = np.flatnonzero(contrast > 2)  # flat pictures match only exactly
    if len(textured) < 2:
        return []
    sketches = sketches[textured] / contrast[textured, None, None]
    # Block means can only understate a distance, so the tree misses no pair within reach.
    block = SKETCH_SIDE // 4
    coarse = sketches.reshape(-1, 4, block, 4, block, 3).mean((2, 4, 5)).reshape(-1, 16)
    _, neighbours = KDTree(coarse).query(coarse, k=MOST_COPIES + 1, distance_upper_bound=4 * NEAR)
    pairs = [
        (one, other)
        for one, others in enumerate(neighbours)
        for other in others[(others < len(coarse)) & (others != one)]
        if np.square(sketches[one] - sketches[other]).mean() < NEAR**2
    ]
    family = _components(len(coarse), pairs)
    small = np.bincount(family)[family] <= MOST_COPIES
    return [(rows[textured[one]], rows[textured[other]]) for one, other in pairs if small[one]]


def _components(count: int, links: list[tuple[int, int]]) -> np.ndarray:
    links = [(one, other) for one, other in links if one != other]
    if not links:
        return np.arange(count)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(count, count))
    return connected_components(graph, directed=False)[1]
