"""What the speed benchmarks share: photos, networks, a clock, and the rows of the table."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import timm
import torch
from torch import nn

from benchmarks.machine import empty_cache
from tests.toys import SHARED

RESNET50, RESNET18 = "resnet50.a1_in1k", "resnet18.a1_in1k"
MOBILENET, CONVNEXT = "mobilenetv3_small_100.lamb_in1k", "convnext_atto.d2_in1k"
VIT = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
CLASSES = 5


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    target: str
    is_met: bool

    def __str__(self) -> str:
        outcome = "met" if self.is_met else "**missed**"
        return f"| {self.work} | {self.measured} | {self.target} | {outcome} |"


def faster(work: str, ours: float, peer: str, theirs: float, factor: float) -> Row:
    measured = f"{ours:.1f} s: {theirs / ours:.2f}× as fast as {peer} ({theirs:.1f} s)"
    return Row(work, measured, f"{factor:g}×", theirs / ours >= factor)


def near(work: str, ours: float, limit: str, theirs: float, factor: float) -> Row:
    measured = f"{ours:.1f} s: {ours / theirs:.2f}× {limit} ({theirs:.1f} s)"
    return Row(work, measured, f"at most {factor:g}×", ours / theirs <= factor)


def under(work: str, value: float, unit: str, most: float) -> Row:
    return Row(work, f"{value:.3g} {unit}", f"{most:g} {unit}", value <= most)


def network(name: str) -> nn.Module:
    """With published weights, and a seeded head for the five flowers."""
    torch.manual_seed(0)
    made = timm.create_model(name, pretrained=True, num_classes=CLASSES).eval()
    nn.init.normal_(made.get_classifier().weight, std=0.02)
    return made


@contextmanager
def flowers(**counts: int) -> Iterator[Path]:
    """A folder with so many of the photos in each split."""
    by_class = [sorted(one.glob("*.jpg")) for one in sorted((SHARED / "flowers").glob("*/"))]
    photos = (photo for row in zip(*by_class, strict=False) for photo in row)
    with tempfile.TemporaryDirectory() as folder:
        for split, count in counts.items():
            for _, photo in zip(range(count), photos, strict=False):
                (place := Path(folder, split, photo.parent.name)).mkdir(parents=True, exist_ok=True)
                shutil.copy(photo, place)
        yield Path(folder)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def race(
    entrants: Mapping[str, Callable[[], Callable[[], object]]], repeats: int
) -> dict[str, float]:
    """In turn, each gets ready with an empty cache and gives what is timed. The median counts."""
    times: dict[str, list[float]] = {name: [] for name in entrants}
    for _ in range(repeats):
        for name, ready in entrants.items():
            with empty_cache():
                times[name].append(seconds(ready()))
    return {name: median(found) for name, found in times.items()}
