"""What every source is read into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol

import numpy as np
from PIL import Image
from torch import Tensor

from workbench.files import digest

SPLITS = ("train", "val", "test")
MOST_CLASSES = 25_000
UNLABELLED = -1

Normalisation = tuple[tuple[float, ...], tuple[float, ...]]
"""Mean and standard deviation per channel."""


@dataclass(frozen=True)
class Pixels:
    """A dataset's float tensor (channels × height × width), which its owner has already cropped."""

    values: Tensor
    normalised: bool
    """If so, by figures that we can't undo; otherwise the values run from 0 to 1."""


Picture = Image.Image | Pixels


class Source(Protocol):
    def picture(self) -> Picture: ...

    def mask(self) -> Image.Image | None:
        """The object in white on black, where it is known."""


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    """The path below the data's folder, or the position in a dataset."""
    label: str | None
    source: Source
    digest: str
    """Changes when the picture or its mask does."""
    size: tuple[int, int]
    """Width and height."""
    sketch: bytes = b""
    """A tiny copy, for finding near copies."""
    group: str | None = None
    cropped: bool = False
    """Whether the picture is `Pixels`, which models take whole."""
    soft_label: tuple[tuple[str, float], ...] = ()
    """Classes and their shares, which the task loss learns in place of `label`."""

    @property
    def picture_digest(self) -> str:
        """Without the mask's."""
        return self.digest.split()[0]


@dataclass(frozen=True, repr=False)
class Data:
    """Samples by split. A source without splits is all in `unsplit`, and a study divides it."""

    name: str
    classes: tuple[str, ...]
    order: Literal["stated", "numbered", "sorted", "borrowed"] = "sorted"
    """What ordered `classes`: the user, labels that are indices, the alphabet, or a model."""
    train: tuple[Sample, ...] = ()
    """Includes the images without a label."""
    val: tuple[Sample, ...] = ()
    test: tuple[Sample, ...] = ()
    unsplit: tuple[Sample, ...] = ()
    domains: dict[str, tuple[Sample, ...]] = field(default_factory=dict)
    """Further evaluation sets, such as another sensor's."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Each file that could not be used, with the reason."""
    notes: tuple[str, ...] = ()
    normalisation: Normalisation | None = None
    """Set for a dataset of tensors: what a model that states none was trained on."""

    opaque: bool = False
    """Whether those tensors are normalised by figures that nobody stated."""

    def parts(self) -> dict[str, tuple[Sample, ...]]:
        return {name: part for name in (*SPLITS, "unsplit") if (part := getattr(self, name))}

    @property
    def held_out(self) -> tuple[Sample, ...]:
        """What is judged on: the test split if there is one, since choices use validation."""
        return self.test or self.val

    def samples(self) -> Iterator[Sample]:
        for part in (*self.parts().values(), *self.domains.values()):
            yield from part

    @cached_property
    def digest(self) -> str:
        """Of the classes, and each split's pictures and labels in order."""
        splits = (self.train, self.val, self.test)
        parts = [[(one.digest, one.label, *one.soft_label) for one in part] for part in splits]
        return digest(self.classes, parts)

    def label_indices(self, samples: Sequence[Sample]) -> np.ndarray:
        """Each label's place in `classes`, or UNLABELLED."""
        index = {None: UNLABELLED} | {name: place for place, name in enumerate(self.classes)}
        return np.array([index[sample.label] for sample in samples], dtype=np.int64)

    def __repr__(self) -> str:
        counts = [f"{len(self.classes):,} classes"]
        counts += [f"{len(part):,} {name}" for name, part in self.parts().items()]
        counts += [f"{len(self.skipped):,} skipped"] if self.skipped else []
        return f"<Data {self.name!r}: {', '.join(counts)}>"
