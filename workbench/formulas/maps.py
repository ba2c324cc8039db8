"""Comparing maps that cover different parts of a photo, at different resolutions.

Maps are images × height × width. A box is (left, top, right, bottom) as shares of the photo.
"""

import numpy as np
import pandas as pd

TOP_SHARE = 0.2


def overlap(*boxes: np.ndarray) -> np.ndarray:
    """The part of each photo that every model saw."""
    stacked = np.stack(boxes)
    return np.concatenate([stacked[..., :2].max(0), stacked[..., 2:].min(0)], axis=-1)


def _within(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """`inner` as shares of `outer`."""
    origin, extent = outer[:, :2], outer[:, 2:] - outer[:, :2]
    return (inner - np.tile(origin, 2)) / np.tile(extent, 2)


def _interpolation(start: np.ndarray, stop: np.ndarray, cells: int, wanted: int) -> np.ndarray:
    centres = start[:, None] + (stop - start)[:, None] * (np.arange(wanted) + 0.5) / wanted
    # Rounding keeps tied cells tied, which ranks depend on.
    positions = np.clip(centres * cells - 0.5, 0, cells - 1).round(9)
    return np.clip(1 - np.abs(positions[..., None] - np.arange(cells)), 0, None)


def resample(
    maps: np.ndarray, boxes: np.ndarray, onto: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Maps that cover `boxes`, read bilinearly on a grid of `shape` that covers `onto`."""
    left, top, right, bottom = _within(onto, boxes).T
    down = _interpolation(top, bottom, maps.shape[1], shape[0])
    across = _interpolation(left, right, maps.shape[2], shape[1])
    return down @ maps @ across.transpose(0, 2, 1)


def coverage(boxes: np.ndarray, inner: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """For a grid over `boxes`, the share of each cell that lies inside `inner`."""

    def along(start: np.ndarray, stop: np.ndarray, cells: int) -> np.ndarray:
        edges = np.clip(np.arange(cells + 1), start[:, None] * cells, stop[:, None] * cells)
        return np.diff(edges)

    left, top, right, bottom = _within(inner, boxes).T
    return along(top, bottom, shape[0])[:, :, None] * along(left, right, shape[1])[:, None, :]


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(len(above), np.nan), where=below > 0)


def spearman(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Rank correlation per image; NaN where either map is flat."""
    a, b = (
        pd.DataFrame(maps.reshape(len(maps), -1).T).rank().to_numpy().T for maps in (first, second)
    )
    a, b = a - a.mean(1, keepdims=True), b - b.mean(1, keepdims=True)
    return _ratio((a * b).sum(1), np.sqrt((a * a).sum(1) * (b * b).sum(1)))


def top_overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """IoU of the hottest fifth of each map, leaving out cold cells; NaN where either is empty."""
    a, b = (
        (maps >= np.quantile(maps, 1 - TOP_SHARE, axis=(1, 2), keepdims=True)) & (maps > 0)
        for maps in (first, second)
    )
    comparable = a.any((1, 2)) & b.any((1, 2))
    return _ratio((a & b).sum((1, 2)), (a | b).sum((1, 2)) * comparable)


def share_inside(maps: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """The share of each map's heat that falls on its mask; NaN for an empty map."""
    return _ratio((maps * masks).sum((1, 2)), maps.sum((1, 2)))
