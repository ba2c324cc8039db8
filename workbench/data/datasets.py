"""Map-style torch datasets that yield (image, label)."""

import hashlib
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from workbench.data.decoding import UnviewableError, as_viewed, sketch
from workbench.data.preprocessing import displayable
from workbench.data.samples import MOST_CLASSES, Data, Normalisation, Picture, Pixels, Sample
from workbench.errors import WorkbenchError, first_line
from workbench.files import digest
from workbench.progress import track

UNCHANGED: Normalisation = ((0.0,), (1.0,))
OVERSHOOT = 0.01
"""Bicubic resizing leaves values outside 0 to 1 by less than this on average; normalising, more."""


@dataclass
class Reader:
    dataset: Any
    normalisation: Normalisation | None
    """What the dataset applies to its tensors, which `picture` undoes."""
    opaque: bool = False
    """Whether its tensors are normalised by figures that nobody stated."""

    def item(self, position: int) -> tuple[Image.Image | Tensor, Any]:
        # A dataset may augment at random; seeding makes each of its images one fixed picture.
        with _seeded(position):
            item = self.dataset[position]
        if isinstance(item, dict):
            item = (item.get("image", item.get("img")), item.get("label"))
        image, label = item[:2] if isinstance(item, tuple | list) else (item, None)
        return _image_or_tensor(image), label

    def picture(self, image: Image.Image | Tensor) -> Picture:
        if isinstance(image, Image.Image):
            return image
        mean, std = (torch.tensor(part)[:, None, None] for part in self.normalisation or UNCHANGED)
        if not {len(mean), len(std)} <= {1, len(image)}:
            raise WorkbenchError(
                f"The dataset's images have {len(image)} channels; give mean= and std= one value, "
                "or one for each."
            )
        return Pixels(image * std + mean, self.opaque)


@dataclass(frozen=True, slots=True)
class Item:
    reader: Reader
    position: int

    def picture(self) -> Picture:
        return self.reader.picture(self.reader.item(self.position)[0])

    def mask(self) -> None:
        return None


def read_dataset(
    dataset: Any, classes: Sequence[str] | None, normalisation: Normalisation | None
) -> Data:
    reader = Reader(dataset, normalisation or _own_normalisation(dataset))
    own = _own_classes(dataset)
    # A split that lacks a class numbers the others differently, so its own names decide.
    names = own if own and (classes is None or set(own) <= set(classes)) else classes
    samples, skipped, numbered, excess = [], {}, True, 0.0
    for position in track(range(len(dataset)), "Checking the images"):
        try:
            image, label = reader.item(position)
        except (OSError, UnviewableError) as error:
            skipped[f"#{position}"] = first_line(error)
            continue
        except LookupError as error:
            raise WorkbenchError(
                f"The {type(dataset).__name__} has no item {position}; give a dataset that is "
                "indexed from 0, or for a table, the path of its CSV file."
            ) from error
        picture = reader.picture(image)
        if isinstance(picture, Pixels):
            outside = (picture.values - picture.values.clamp(0, 1)).abs().mean().item()
            excess += outside / len(dataset)
            picture = Pixels(picture.values, normalised=outside > OVERSHOOT)
        shown, cropped = displayable(picture), isinstance(picture, Pixels)
        content = hashlib.sha256(np.asarray(image).tobytes()).hexdigest()
        numbered &= not isinstance(label, str)
        samples.append(
            Sample(
                name=f"#{position}",
                label=_label_name(label, names, position),
                source=Item(reader, position),
                digest=digest(content, shown.size, reader.normalisation),
                size=shown.size,
                sketch=sketch(shown),
                cropped=cropped,
            )
        )
    reader.opaque = reader.normalisation is None and excess > OVERSHOOT
    is_alphabetical = (
        names is own and own == sorted(own or ()) and _attribute(dataset, "class_to_idx")
    )
    labels = {sample.label for sample in samples if sample.label is not None}
    if names is None and numbered:
        found = [str(index) for index in range(max(map(int, labels), default=-1) + 1)]
    else:
        found = sorted(labels) if names is None else [str(name) for name in names]
    tensors = any(sample.cropped for sample in samples)
    return Data(
        name=type(dataset).__name__,
        classes=tuple(found),
        order=("sorted" if is_alphabetical else "stated")
        if names
        else "numbered"
        if numbered
        else "sorted",
        unsplit=tuple(samples),
        skipped=skipped,
        notes=(_OPAQUE_NOTE,) if reader.opaque else (),
        normalisation=(reader.normalisation or UNCHANGED) if tensors else None,
        opaque=reader.opaque,
    )


_OPAQUE_NOTE = (
    "The dataset's tensors are already normalised, so every model takes them as they are. "
    "Give load_data their mean= and std= to let each model use its own."
)


def _own_classes(dataset: Any) -> list[str] | None:
    names = _attribute(dataset, "classes")
    return [str(name) for name in names] if isinstance(names, list | tuple | np.ndarray) else None


def _image_or_tensor(image: Any) -> Image.Image | Tensor:
    if isinstance(image, Image.Image):
        return as_viewed(image)
    if not isinstance(image, Tensor | np.ndarray):
        raise WorkbenchError(
            f"The dataset yields a {type(image).__name__} where an image should be; "
            "make it yield (image, label), with a Pillow image, an array or a tensor."
        )
    values = torch.from_numpy(image.copy()) if isinstance(image, np.ndarray) else image
    values = values.detach().cpu().as_subclass(Tensor)
    if values.ndim == 2:
        values = values[None]
    if values.ndim == 3 and len(values) not in (1, 3):
        values = values.permute(2, 0, 1)
    is_bytes = values.dtype == torch.uint8
    if (
        values.ndim != 3
        or len(values) not in (1, 3)
        or not (is_bytes or values.is_floating_point())
    ):
        raise WorkbenchError(
            f"The dataset yields {image.dtype} values of shape {tuple(image.shape)}; "
            "make it yield uint8 or float images with one or three channels."
        )
    if is_bytes:
        return Image.fromarray(values.expand(3, -1, -1).permute(1, 2, 0).numpy())
    if not values.isfinite().all():
        raise UnviewableError("it holds NaN or infinite values")
    return values.float()


def _label_name(label: Any, names: Sequence[str] | None, position: int) -> str | None:
    if label is None or isinstance(label, str):
        return label
    value = np.asarray(label)
    count = MOST_CLASSES if names is None else len(names)
    if (
        value.size != 1
        or value.dtype.kind not in "biuf"
        or value.item() % 1
        or not -1 <= value.item() < count
    ):
        raise WorkbenchError(
            f"Item {position} of the dataset has the label {label!r}; make each label a class "
            f"name or one index below {count:,}, or -1 for none."
        )
    index = int(value.item())
    return None if index == -1 else str(index if names is None else names[index])


def _attribute(dataset: Any, name: str) -> Any:
    """An attribute of the dataset, or of the one that a Subset wraps."""
    while dataset is not None and not hasattr(dataset, name):
        dataset = getattr(dataset, "dataset", None)
    return getattr(dataset, name, None)


def _own_normalisation(dataset: Any) -> Normalisation | None:
    last = _attribute(dataset, "transform")
    while getattr(last, "transforms", None):
        last = last.transforms[-1]
    if type(last).__name__ != "Normalize" or not type(last).__module__.startswith("torchvision"):
        return None
    return tuple(np.ravel(last.mean).tolist()), tuple(np.ravel(last.std).tolist())


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    python, legacy = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(legacy)  # noqa: NPY002
