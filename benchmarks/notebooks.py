"""How long each notebook computes, from an empty cache: python -m benchmarks.notebooks [PART]..."""

import tempfile
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.machine import describe_machine, empty_cache
from tests.notebooks.running import NAMES, run
from tests.toys import SHARED

PHOTOS = [("FOLDER = None", f"FOLDER = {str(SHARED / 'flowers')!r}")]


def seconds(cell: dict) -> float:
    times = cell["metadata"]["execution"]
    began, ended = (
        datetime.fromisoformat(times[one]) for one in ("iopub.status.busy", "shell.execute_reply")
    )
    return (ended - began).total_seconds()


def main(parts: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    print(f"{describe_machine()}\n\n| notebook | all cells (s) | the slowest (s) |")
    print("| --- | --- | --- |")
    for name in (one for one in NAMES if any(part in one for part in parts or [""])):
        with tempfile.TemporaryDirectory() as folder, empty_cache():
            cells = run(name, Path(folder), edits=PHOTOS if "real-photos" in name else ())
        times = [seconds(cell) for cell in cells]
        print(f"| `{name}` | {sum(times):.0f} | {max(times):.0f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
