"""The images that a user has pinned for the report, with their notes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel

from workbench.data.samples import Sample
from workbench.errors import WorkbenchError
from workbench.ledger import Ledger

LONGEST_NOTE = 1000


class Pin(BaseModel):
    name: str
    note: str
    student: str
    """A hash of the student that was on show, since the note may be about that one."""


def key_of(sample: Sample) -> str:
    """By content, so that a pin outlasts a renamed file or a new mask."""
    return sample.picture_digest


def rows_of(samples: Sequence[Sample], names: Mapping[str, str]) -> dict[str, int]:
    """By key, the row of each that is there. Among copies, the end of its name decides."""
    found: dict[str, int] = {}
    for row, sample in enumerate(samples if names else ()):
        if (key := key_of(sample)) in names and (
            key not in found
            or (
                sample.name.endswith(names[key])
                and not samples[found[key]].name.endswith(names[key])
            )
        ):
            found[key] = row
    return found


class Pins:
    def __init__(self, folder: Path) -> None:
        self._ledger = Ledger(folder / "pins.json", Pin)

    def among(self, samples: Sequence[Sample]) -> dict[int, Pin]:
        """By row, oldest first. The folder may hold other studies' pins too."""
        pins = self._ledger.read()
        rows = rows_of(samples, {key: pin.name for key, pin in pins.items()})
        return {rows[key]: pin for key, pin in pins.items() if key in rows}

    def add(self, sample: Sample, note: str | None, student: str) -> None:
        """With no note given, an earlier one stays."""
        if note is None and key_of(sample) in self._ledger.read():
            return
        note = "" if note is None else str(note).strip()
        if len(note) > LONGEST_NOTE:
            raise WorkbenchError(f"A note holds {LONGEST_NOTE:,} characters at most; shorten it.")
        self._ledger.put(key_of(sample), Pin(name=sample.name, note=note, student=student))

    def remove(self, sample: Sample) -> None:
        self._ledger.put(key_of(sample), None)
