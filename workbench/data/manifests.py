"""A CSV manifest: path and label, and optionally split, group and mask."""

import re
from pathlib import Path

import pandas as pd

from workbench.data.decoding import ImageFile
from workbench.data.folders import text_of
from workbench.data.inspection import Listed
from workbench.data.splits import split_named
from workbench.data.tables import read_table
from workbench.errors import WorkbenchError, listing

COLUMNS = ("path", "label", "split", "group", "mask")


def list_manifest(manifest: Path) -> list[Listed]:
    table = _read_table(manifest)
    has_splits = "split" in table and (table["split"] != "").any()
    listed: dict[Path, Listed] = {}
    for line, row in table.reindex(columns=COLUMNS, fill_value="").iterrows():
        place = f"Line {line} of {manifest.name!r}"
        if not row["path"]:
            raise WorkbenchError(f"{place} has no path; fill it in or delete the line.")
        label = text_of(row["label"]) or None
        split = split_named(row["split"]) if has_splits else "unsplit"
        if label is None and (split == "unsplit" or not row["split"]):
            split = "train"
        if split is None:
            raise WorkbenchError(f"{place} has the split {row['split']!r}; use train, val or test.")
        if label is None and split != "train":
            raise WorkbenchError(f"{place} is for evaluation but has no label; add one.")
        name, mask = (row[column].replace("\\", "/") for column in ("path", "mask"))
        file = ImageFile(manifest.parent / name, manifest.parent / mask if mask else None)
        entry = Listed(name, file, label, split, row["group"] or None)
        earlier = listed.setdefault(file.path, entry)
        if (earlier.label, earlier.split) != (label, split):
            raise WorkbenchError(
                f"{place} lists {name!r} again with another label or split; keep one of the lines."
            )
    if not listed:
        raise WorkbenchError(f"{manifest.name!r} has a header but no rows; list the images in it.")
    _check_spelling(manifest, {entry.label for entry in listed.values() if entry.label})
    return list(listed.values())


def _read_table(manifest: Path) -> pd.DataFrame:
    table = read_table(
        manifest, lambda names: {"path", "label"} <= set(names), "the columns 'path' and 'label'"
    )
    if repeated := [name for name in COLUMNS if list(table.columns).count(name) > 1]:
        raise WorkbenchError(f"{manifest.name!r} has two {repeated[0]!r} columns; rename one.")
    table = table[[name for name in COLUMNS if name in table]]
    is_header = (table["path"].str.lower() == "path") & (table["label"].str.lower() == "label")
    return table[(table != "").any(axis=1) & ~is_header]


def _check_spelling(manifest: Path, labels: set[str]) -> None:
    """`Rose` among `rose` is a slip that would become a class; `A` and `a` can be two letters."""
    spellings: dict[str, list[str]] = {}
    for label in sorted(labels):
        visible = "".join(filter(str.isprintable, re.sub(r"\s+", " ", label.casefold())))
        spellings.setdefault(visible, []).append(label)
    for plain, alike in spellings.items():
        if len(alike) > 1 and len(plain) > 1:
            raise WorkbenchError(
                f"{manifest.name!r} has the labels {listing(alike)}, which differ only in case or "
                "spacing; spell them alike, or give them clearly different names."
            )
