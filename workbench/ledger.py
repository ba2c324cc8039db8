"""A small JSON file of what users have typed, which any number of notebooks may share."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from filelock import FileLock
from pydantic import BaseModel

from workbench.errors import WorkbenchError, first_line
from workbench.files import write_atomically

FORMAT_VERSION = 1
Entry = TypeVar("Entry", bound=BaseModel)


@dataclass(frozen=True)
class Ledger(Generic[Entry]):
    path: Path
    kind: type[Entry]

    def read(self) -> dict[str, Entry]:
        """Oldest first."""
        try:
            stored = json.loads(self.path.read_text(encoding="utf-8-sig"))
            if stored["format_version"] > FORMAT_VERSION:
                raise WorkbenchError(
                    f"{self.path.name!r} is from a newer workbench; upgrade to open it."
                )
            return {key: self.kind.model_validate(one) for key, one in stored["entries"].items()}
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise WorkbenchError(
                f"{str(self.path)!r} can't be read ({first_line(error)}), and was left as it is; "
                "mend it or move it away."
            ) from None

    def put(self, key: str, entry: Entry | None) -> None:
        """None removes the entry."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_name(f".{self.path.stem}.lock")):
                entries = self.read() | {key: entry}
                kept = {name: one.model_dump() for name, one in entries.items() if one}
                stored = {"format_version": FORMAT_VERSION, "entries": kept}
                write_atomically(self.path, json.dumps(stored, indent=2).encode())
        except OSError as error:
            raise WorkbenchError(
                f"Nothing can be saved in {str(self.path.parent)!r} ({error.strerror}); give the "
                "study another folder with runs=."
            ) from None
