"""The start panel's fields: a path with a browser, and a model with its settings."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import ipywidgets as widgets

from workbench.errors import WorkbenchError
from workbench.models.checkpoints import SUFFIXES
from workbench.panels.views import controls, set_visible, stack, toggle
from workbench.study_file import ModelEntry

MOST_ENTRIES = 500


class PathField:
    def __init__(self, label: str, placeholder: str, suffixes: Sequence[str]) -> None:
        self._suffixes, self._is_listing = suffixes, False
        self.text = widgets.Text(
            description=label, placeholder=placeholder, _dom_classes=["wb-field"]
        )
        self.browse = widgets.ToggleButton(description="Browse")
        self.listing = widgets.Select(rows=7, _dom_classes=["wb-listing"])
        set_visible(self.listing, False)
        self.browse.observe(lambda _: self._list(), "value")
        self.listing.observe(lambda change: self._enter(change.new), "value")

    @property
    def value(self) -> str:
        """Windows' "Copy as path" adds quotes."""
        return self.text.value.strip().strip('"')

    def _list(self) -> None:
        set_visible(self.listing, self.browse.value)
        typed = Path(self.value).expanduser().resolve()
        folder = next((path for path in (typed, *typed.parents) if path.is_dir()), Path.cwd())
        entries = [("↑ up one folder", str(folder.parent))]
        with suppress(OSError):
            visible = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
            entries += [(f"{path.name}/", str(path)) for path in visible if path.is_dir()]
            entries += [
                (path.name, str(path)) for path in visible if path.suffix.lower() in self._suffixes
            ]
        self._is_listing = True  # ipywidgets 7 selects the first of any new options
        self.listing.options = entries[:MOST_ENTRIES]
        self.listing.index, self._is_listing = None, False

    def _enter(self, path: str | None) -> None:
        if path is not None and not self._is_listing:
            self.text.value = path
            self.browse.value = Path(path).is_dir()
            self._list()


class ModelFields:
    def __init__(self, label: str, name: str, suggestions: Sequence[str]) -> None:
        self.name = widgets.Combobox(
            value=name,
            description=label,
            options=suggestions,
            placeholder="a timm name",
            _dom_classes=["wb-field"],
        )
        self.checkpoint = PathField("", "checkpoint; empty for published weights", SUFFIXES)
        hints = {
            "size": "224, or 96 128",
            "mean": "0.5 0.5 0.5",
            "std": "0.5 0.5 0.5",
            "classes": "cat, dog, … in output order",
        }
        self.settings = {
            key: widgets.Text(
                description=key, placeholder=hint, _dom_classes=["wb-field", "wb-minor"]
            )
            for key, hint in hints.items()
        }
        details = controls(*self.settings.values())
        when = "Only if it was trained with other settings than its architecture's"
        more = toggle("Settings", details, tooltip=when)
        first = controls(self.name, self.checkpoint.text, self.checkpoint.browse, more, tight=True)
        self.widget = stack(first, self.checkpoint.listing, details, kind="wb-section")

    def entry(self) -> ModelEntry | None:
        """None if the row is empty."""
        name, checkpoint = self.name.value.strip(), self.checkpoint.value
        if not name:
            if checkpoint:
                raise WorkbenchError(
                    f"{Path(checkpoint).name!r} has no model beside it; name its architecture."
                )
            return None
        size = self._numbers("size", int)
        if len(size) > 2:
            raise WorkbenchError("A size is one number, or height and width; correct it.")
        classes = next(csv.reader([self.settings["classes"].value], skipinitialspace=True))
        return ModelEntry(
            model=name,
            checkpoint=Path(checkpoint).expanduser().resolve().as_posix() if checkpoint else None,
            size=(size[0], size[-1]) if size else None,
            mean=self._numbers("mean", float) or None,
            std=self._numbers("std", float) or None,
            classes=[label.strip() for label in classes] or None,
        )

    def _numbers(self, setting: str, kind: type) -> list:
        typed = self.settings[setting].value
        try:
            return [kind(part) for part in re.split(r"[\s,x×()\[\]]+", typed) if part]
        except ValueError:
            raise WorkbenchError(
                f"The {setting} {typed!r} is not numbers; "
                f"write it like {self.settings[setting].placeholder}."
            ) from None
