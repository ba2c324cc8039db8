"""A run's folder: the trainer writes it, and everything else reads it."""

import io
import json
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, Self
from uuid import uuid4

import pandas as pd
from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel

from workbench.distill.recipe import Recipe
from workbench.errors import WorkbenchError, first_line
from workbench.files import write_atomically

FORMAT_VERSION = 1
State = Literal["running", "finished", "stopped", "failed", "interrupted"]


class Record(BaseModel):
    """`run.json`."""

    format_version: int = FORMAT_VERSION
    recipe: Recipe
    data: str
    classes: tuple[str, ...]
    fingerprints: dict[str, str]
    """Of the teacher and the starting student."""
    planned_steps: int
    state: State = "running"
    message: str = ""
    hint_scales: dict[str, float] = {}
    versions: dict[str, str] = {}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def create(cls, parent: Path, record: Record) -> tuple[Self, BaseFileLock]:
        """A new folder, and its lock: held for as long as the run is somebody's."""
        folder = cls(parent / f"{datetime.now():%Y%m%d-%H%M%S}-{uuid4().hex[:4]}")
        packages = ("distillation-workbench", "torch", "timm", "pillow")
        try:
            folder.path.mkdir(parents=True)
            lock = folder._lock()
            lock.acquire()
            folder._write(
                record.model_copy(update={"versions": {name: version(name) for name in packages}})
            )
        except OSError as error:
            raise WorkbenchError(
                f"No run can be saved in {str(parent)!r} ({error.strerror}); free it, or give the "
                "study another folder with runs=."
            ) from None
        return folder, lock

    def record(self) -> Record:
        try:
            stored = json.loads((self.path / "run.json").read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise WorkbenchError(
                    f"The run {self.path.name!r} is from a newer workbench; upgrade to open it."
                )
            return Record.model_validate(stored)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise WorkbenchError(
                f"{str(self.path)!r} is not a readable run ({first_line(error)}); "
                "give a folder that holds a run.json."
            ) from None

    def state(self) -> State:
        if (state := self.record().state) != "running":
            return state
        try:
            with self._lock().acquire(blocking=False):
                state = self.record().state  # it may have ended a moment ago
        except Timeout:
            return "running"
        return "interrupted" if state == "running" else state

    def update(self, **changes: Any) -> None:
        self._write(self.record().model_copy(update=changes))

    def table(self, name: str) -> pd.DataFrame:
        """Empty until the trainer first writes it."""
        try:
            return pd.read_parquet(io.BytesIO((self.path / f"{name}.parquet").read_bytes()))
        except FileNotFoundError:
            return pd.DataFrame()

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        write_atomically(self.path / f"{name}.parquet", table.to_parquet(index=False))

    def weights(self, arm: str) -> Path:
        return self.path / f"{arm}.safetensors"

    @property
    def stop_request(self) -> Path:
        return self.path / "stop"

    def _write(self, record: Record) -> None:
        write_atomically(self.path / "run.json", record.model_dump_json(indent=2).encode())

    def _lock(self) -> BaseFileLock:
        return FileLock(self.path / ".lock", thread_local=False)
