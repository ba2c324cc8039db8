"""Where each of a layer's values lies in the picture.

A convolution's grid speaks for itself. For anything else (tokens, channels last) the shape only
suggests layouts, so each is tested: disturb four patches of the input, one at a time, and see
whether the cells that change most are the cells under the patch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import permutations

import numpy as np
import torch
from torch import Tensor

from workbench.formulas.maps import coverage

PATCHES = np.array(
    [
        (0.6, 0.1, 0.9, 0.4),
        (0.05, 0.15, 0.35, 0.45),
        (0.15, 0.65, 0.45, 0.95),
        (0.65, 0.55, 0.95, 0.85),
    ]
)
PROBES = len(PATCHES) + 1
MOST_EXTRA_TOKENS = 16
LEAST_MATCH = 0.55
LEAST_MATCH_OF_A_NEW_GRID = 0.8
"""Among many layers whose length is a square, some match a little by chance."""


@dataclass(frozen=True)
class Layer:
    path: str
    channels: int
    grid: tuple[int, int]
    axes: tuple[int, ...]
    """The order of axes that puts images first and channels second."""
    prefix: int = 0
    """Class and register tokens that come before the patches."""

    @property
    def cells(self) -> int:
        return self.grid[0] * self.grid[1]

    @property
    def shape(self) -> str:
        return f"{self.channels}×{self.grid[0]}×{self.grid[1]}"

    def as_tokens(self, output: Tensor) -> Tensor:
        """Images × channels × positions, with any tokens that have no place in the picture."""
        arranged = output.permute(self.axes)
        return arranged.reshape(*arranged.shape[:2], -1)

    def as_grid(self, output: Tensor) -> Tensor:
        """Images × channels × height × width."""
        if output.ndim == 4:
            return output.permute(self.axes)
        return self.as_tokens(output)[..., self.prefix : self.prefix + self.cells].unflatten(
            2, self.grid
        )


def probe_inputs(depth: int, size: tuple[int, int]) -> Tensor:
    """A noise image, and a copy of it for each patch with that patch drawn afresh."""
    noise = torch.randn(2, depth, *size, generator=torch.Generator().manual_seed(0))
    under = torch.from_numpy(_under_patches(size) > 0.5)[:, None]
    return torch.cat([noise[:1] / 2, torch.where(under, noise[1] + 1, noise[0] / 2)])


@cache
def _under_patches(grid: tuple[int, int]) -> np.ndarray:
    return coverage(np.tile([0.0, 0.0, 1.0, 1.0], (len(PATCHES), 1)), PATCHES, grid)


def keeps_proportions(grid: tuple[int, ...], size: tuple[int, int]) -> bool:
    if size[0] == size[1]:
        return grid[0] == grid[1]
    return abs(grid[0] / size[0] - grid[1] / size[1]) < 1.5 / min(size)


def find_layout(
    path: str,
    output: Tensor,
    size: tuple[int, int],
    convolved: set[tuple[int, ...]],
    placed: set[tuple[tuple[int, int], int]],
) -> Layer | None:
    """The layout of a layer's output on `probe_inputs`.

    `convolved` are the grids of the convolutions so far, and `placed` the grid and the number of
    extra tokens of every layer so far, to which this one's are added.
    """
    shape = tuple(output.shape)
    if not output.is_floating_point() or 0 in shape:
        return None
    if len(shape) == 2 and shape[0] == PROBES:
        return Layer(path, shape[1], (1, 1), (0, 1))
    plain = None
    if len(shape) == 4 and shape[0] == PROBES and (shape[2:] in convolved or shape[2:] == (1, 1)):
        plain = Layer(path, shape[1], (shape[2], shape[3]), (0, 1, 2, 3))
        if not keeps_proportions(shape[1:3], size):
            return plain
    matches = [(_match(layer, output), layer) for layer in _candidates(path, shape, size)]
    match, best = max(matches, key=lambda pair: pair[0], default=(0, None))
    if best is None:
        return plain
    extra = best.as_tokens(output).shape[2] - best.cells
    earlier = {grid for grid, tokens in placed if tokens == extra} | (set() if extra else convolved)
    is_expected = any(
        best.grid in (grid, (grid[0] // 2, grid[1] // 2), (-(-grid[0] // 2), -(-grid[1] // 2)))
        for grid in earlier
    )
    if match < (LEAST_MATCH if is_expected else LEAST_MATCH_OF_A_NEW_GRID):
        return plain
    placed.add((best.grid, extra))
    return best


def _candidates(path: str, shape: tuple[int, ...], size: tuple[int, int]) -> Iterator[Layer]:
    if len(shape) == 4 and shape[0] == PROBES:
        for axes in ((0, 1, 2, 3), (0, 3, 1, 2)):
            channels, height, width = (shape[axis] for axis in axes[1:])
            if keeps_proportions((height, width), size) and height * width > 1:
                yield Layer(path, channels, (height, width), axes)
    if len(shape) == 3:
        for order in permutations(range(3)):
            images, channels, tokens = (shape[axis] for axis in order)
            if images != PROBES:
                continue
            for height in range(int((tokens * size[0] / size[1]) ** 0.5) + 2, 0, -1):
                width = tokens // height
                for grid in (
                    (height, narrower) for narrower in range(width, max(0, width - 9), -1)
                ):
                    extra = tokens - grid[0] * grid[1]
                    if (
                        extra <= MOST_EXTRA_TOKENS
                        and keeps_proportions(grid, size)
                        and tokens - extra > 1
                    ):
                        for prefix in dict.fromkeys((extra, min(1, extra), 0)):
                            yield Layer(path, channels, grid, order, prefix)


def _match(layer: Layer, output: Tensor) -> float:
    """How much of the patches the most changed cells cover, against the most that they could."""
    features = layer.as_grid(output).flatten(2)
    base, disturbed = features[:1], features[1:]
    change = (disturbed - base).norm(dim=1) / (disturbed.norm(dim=1) + base.norm(dim=1) + 1e-30)
    under = torch.from_numpy(_under_patches(layer.grid)).flatten(1)
    count = max(1, round(under.sum(1).mean().item()))
    hottest = change.nan_to_num().cpu().topk(count).indices
    return (under.gather(1, hottest).sum() / under.topk(count).values.sum()).item()
