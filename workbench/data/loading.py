"""`load_data`: any source in, `Data` out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.data.datasets import read_dataset
from workbench.data.folders import list_folder, list_unlabelled
from workbench.data.inspection import inspect
from workbench.data.manifests import list_manifest
from workbench.data.preprocessing import per_channel
from workbench.data.samples import MOST_CLASSES, SPLITS, Data, Normalisation
from workbench.data.splits import split_named
from workbench.errors import WorkbenchError, listing, unknown
from workbench.files import PathLike, existing


def load_data(
    source: Any,
    *,
    split: str | None = None,
    classes: Sequence[str] | None = None,
    masks: PathLike | None = None,
    unlabelled: Any = None,
    domains: Mapping[str, Any] | None = None,
    mean: Sequence[float] | float | None = None,
    std: Sequence[float] | float | None = None,
) -> Data:
    """Read class folders, a CSV manifest, a torch dataset, or a dict of those by split.

    Args:
        split: take the whole source as this one split.
        classes: the class names, in the order of the models' outputs and of a dataset's labels.
        masks: a folder laid out like `source`, with each image's object in white on black.
        unlabelled: a folder or dataset of more images for the teacher to label in training.
        domains: further labelled evaluation sets by name, such as another sensor's.
        mean, std: the normalisation that a dataset's tensors already have, if its `transform`
            doesn't show it.
    """
    if (mean is None) != (std is None):
        raise WorkbenchError("Only one of mean= and std= was given; give both.")
    stated = None if mean is None or std is None else (per_channel(mean), per_channel(std))
    names = None if classes is None else class_names(classes)

    further = [unlabelled, *(domains or {}).values()]
    others = [existing(one) for one in further if isinstance(one, str | os.PathLike)]

    def read(part: Any, mask_folder: PathLike | None = None) -> Data:
        return _read(part, names, stated, mask_folder, others)

    if isinstance(source, Mapping):
        if masks is not None:
            raise WorkbenchError("masks= fits one folder; give it to load_data for each split.")
        data = _joined([_one_split(read(part), name) for name, part in source.items()])
    else:
        data = read(source, masks)
    if split is not None:
        data = _as_split(data, split)
    if unlabelled is not None:
        extra = _read_unlabelled(unlabelled, stated)
        data = replace(
            data,
            train=data.train + extra.train,
            skipped=data.skipped | extra.skipped,
            opaque=data.opaque or extra.opaque,
        )
    if names is not None:
        data = replace(data, classes=names, order="stated")
    for name, part in (domains or {}).items():
        other = _as_split(read(part), "val")
        skipped = {f"{name}: {path}": reason for path, reason in other.skipped.items()}
        data = replace(
            data, domains=data.domains | {name: other.val}, skipped=data.skipped | skipped
        )
    if stated is not None and not any(sample.cropped for sample in data.samples()):
        raise WorkbenchError(
            "Only a dataset's tensors have a mean= and std=; give those to load_model."
        )
    _check_classes(data)
    return data


def class_names(classes: Sequence[object]) -> tuple[str, ...]:
    names = tuple(str(name) for name in classes)
    if isinstance(classes, str | set | Mapping) or len(set(names)) < len(names):
        raise WorkbenchError("classes= must be a list that names each class once, in order.")
    return names


def _read(
    source: Any,
    classes: Sequence[str] | None,
    normalisation: Normalisation | None,
    masks: PathLike | None = None,
    others: Sequence[Path] = (),
) -> Data:
    is_path = isinstance(source, str | os.PathLike)
    if masks is not None and not (is_path and existing(source).is_dir()):
        raise WorkbenchError(
            "masks= goes with a folder of images; in a manifest, add a mask column."
        )
    if isinstance(source, Data):
        return source
    if not is_path:
        if not (hasattr(source, "__getitem__") and hasattr(source, "__len__")):
            raise WorkbenchError(
                f"A {type(source).__name__} can't be read as data; give a folder, a CSV manifest "
                "or a map-style dataset (for a DataLoader, its .dataset)."
            )
        return read_dataset(source, classes, normalisation)
    path = existing(source)
    if path.is_dir():
        listed, strays = list_folder(path, None if masks is None else existing(masks), others)
    else:
        listed, strays = list_manifest(path), {}
    labels = sorted({entry.label for entry in listed if entry.label is not None})
    _check_class_count(len(labels))
    indices = [str(index) for index in range(len(labels))]
    numbered = path.is_file() and set(labels) == set(indices)
    splits, skipped = inspect(listed, path)
    return Data(
        name=path.stem if path.is_file() else path.name,
        classes=tuple(indices if numbered else labels),
        order="numbered" if numbered else "sorted",
        skipped=strays | skipped,
        **{name: tuple(samples) for name, samples in splits.items()},  # type: ignore[arg-type]
    )


def _read_unlabelled(source: Any, normalisation: Normalisation | None) -> Data:
    if isinstance(source, str | os.PathLike):
        path = existing(source)
        splits, skipped = inspect(list_unlabelled(path), path)
        samples, opaque = tuple(splits.get("train", ())), False
    else:
        data = _read(source, None, normalisation)
        samples, skipped = tuple(replace(one, label=None) for one in data.samples()), data.skipped
        opaque = data.opaque
    if not samples:
        raise WorkbenchError("unlabelled= holds no readable images; give a folder that has some.")
    return Data("unlabelled", (), train=samples, skipped=skipped, opaque=opaque)


def _as_split(data: Data, name: str) -> Data:
    split = split_named(name)
    if split is None:
        raise unknown("split", name, SPLITS)
    samples = [sample for part in data.parts().values() for sample in part]
    parts: dict[str, Any] = dict.fromkeys((*SPLITS, "unsplit"), ())
    parts[split] = tuple(sample for sample in samples if sample.label is not None)
    parts["train"] += tuple(sample for sample in samples if sample.label is None)
    return replace(data, **parts)


def _one_split(data: Data, name: str) -> Data:
    """Of a source that has splits of its own, only the one that is asked for."""
    own = [split for split in SPLITS if any(one.label for one in getattr(data, split))]
    if len(own) > 1 and (wanted := split_named(name)):
        if wanted not in own:
            raise WorkbenchError(
                f"{data.name!r} has {listing(own)} but no {wanted} split; name one of its folders."
            )
        dropped: dict[str, Any] = {split: () for split in SPLITS if split != wanted}
        data = replace(data, **dropped)
    return _as_split(data, name)


def _joined(sources: list[Data]) -> Data:
    """Labels go by name, so a split may lack a class."""
    if not sources:
        raise WorkbenchError("The mapping of splits is empty; give a source for train or val.")
    widest = max(sources, key=lambda data: len(data.classes))
    classes = {name for data in sources for name in data.classes}
    if classes != set(widest.classes):
        widest = replace(widest, classes=tuple(sorted(classes)), order="sorted")
    parts: dict[str, Any] = {
        split: sum((getattr(data, split) for data in sources), ()) for split in SPLITS
    }
    evaluated = max(sources, key=lambda data: (data.normalisation is not None, bool(data.val)))
    return replace(
        widest,
        normalisation=evaluated.normalisation,
        opaque=any(data.opaque for data in sources),
        skipped={f"{d.name}/{path}": why for d in sources for path, why in d.skipped.items()},
        notes=tuple(dict.fromkeys(note for data in sources for note in data.notes)),
        **parts,
    )


def _check_class_count(count: int) -> None:
    if count > MOST_CLASSES:
        raise WorkbenchError(
            f"The data has {count:,} classes and the limit is {MOST_CLASSES:,}; "
            "check that the labels are classes, or study a part of them."
        )


def _check_classes(data: Data) -> None:
    _check_class_count(len(data.classes))
    labels = {sample.label for sample in data.samples() if sample.label is not None}
    if not labels:
        example = "".join(f" ({name!r}: {why})" for name, why in list(data.skipped.items())[:1])
        raise WorkbenchError(
            f"{data.name!r} has no labelled image that can be read{example}; check the paths, "
            "which in a manifest start from its own folder."
        )
    if strangers := sorted(labels - set(data.classes)):
        raise WorkbenchError(
            f"The labels {listing(strangers)} are not among the classes {listing(data.classes)}; "
            "rename them, or list every class in classes=."
        )
