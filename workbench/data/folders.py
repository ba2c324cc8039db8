"""Class folders, with or without split folders above them."""

import os
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from workbench.data.decoding import SUFFIXES, ImageFile
from workbench.data.inspection import Listed
from workbench.data.splits import split_named
from workbench.errors import WorkbenchError, listing

LITTER = frozenset({"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"})


def image_paths(root: Path) -> Iterator[Path]:
    """Each image below `root`, relative to it, leaving out what systems and editors drop there."""
    for folder, subfolders, files in os.walk(root, followlinks=True):
        here = Path(folder)
        above = {parent.resolve() for parent in (here, *here.parents)}
        subfolders[:] = sorted(
            name
            for name in subfolders
            if name[0] != "." and name not in LITTER and (here / name).resolve() not in above
        )
        relative = here.relative_to(root)
        for name in sorted(files):
            if name[0] != "." and Path(name).suffix.lower() in SUFFIXES:
                yield relative / name


def text_of(name: str) -> str:
    """A file name as typed: macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def list_unlabelled(root: Path) -> list[Listed]:
    return [
        Listed(text_of(f"{root.name}/{path.as_posix()}"), ImageFile(root / path), None, "train")
        for path in image_paths(root)
    ]


def list_folder(
    root: Path, masks: Path | None, others: Collection[Path]
) -> tuple[list[Listed], dict[str, str]]:
    """The labelled images, and those that no class folder holds. `others` have another purpose."""
    inside = {folder for folder in (masks, *others) if folder and root in folder.parents}
    paths = [
        path for path in image_paths(root) if not (inside and inside & {*(root / path).parents})
    ]
    has_splits = _has_splits(root, paths)
    mask_of = {path.with_suffix(""): masks / path for path in image_paths(masks)} if masks else {}
    depth = 2 if has_splits else 1
    listed, strays = [], {}
    for path in paths:
        name = text_of(path.as_posix())
        split = split_named(path.parts[0]) if has_splits else "unsplit"
        if split is None:
            strays[name] = "not in a train, val or test folder"
        elif len(path.parts) <= depth:
            strays[name] = "not in a class folder"
        else:
            file = ImageFile(root / path, mask_of.get(path.with_suffix("")))
            listed.append(Listed(name, file, text_of(path.parts[depth - 1]), split))
    if not listed:
        found = "its images are not in class folders" if strays else "it holds no images"
        raise WorkbenchError(
            f"Nothing can be read from {str(root)!r}: {found}; "
            "put each class's images in a folder of that name, or give a CSV manifest."
        )
    if masks and not any(entry.file.mask_path for entry in listed):
        raise WorkbenchError(
            f"No mask in {str(masks)!r} matches an image; give each mask the same folders and "
            f"name as its image, such as {listed[0].name!r}."
        )
    return listed, strays


def _has_splits(root: Path, paths: list[Path]) -> bool:
    # A split holds class folders. A folder of images called "train" is a class of vehicle.
    tops = {path.parts[0] for path in paths if len(path.parts) > 1}
    splits = {path.parts[0] for path in paths if len(path.parts) > 2 and split_named(path.parts[0])}
    if not splits:
        return len(tops) > 1 and all(split_named(top) for top in tops)
    classes = {path.parts[0] for path in paths if len(path.parts) == 2} - splits
    others = sorted(top for top in classes if not split_named(top))
    if others and len(splits) == 1:
        raise WorkbenchError(
            f"In {str(root)!r}, {listing(splits)} looks like a split but {listing(others)} like "
            "classes; keep either split folders or class folders at the top."
        )
    return True
