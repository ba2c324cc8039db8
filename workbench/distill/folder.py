"""A run's folder: the trainer writes it, and everything else reads it."""

import io
import json
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, Self
from uuid import uuid4

import pandas as pd
import safetensors.torch
from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel, Field
from safetensors import SafetensorError
from torch import Tensor

from workbench.distill.recipe import Recipe
from workbench.errors import WorkbenchError, first_line
from workbench.files import write_atomically

FORMAT_VERSION = 1
State = Literal["running", "finished", "stopped", "failed", "interrupted"]


class Record(BaseModel):
    """`run.json`."""

    format_version: int = FORMAT_VERSION
    created: datetime = Field(default_factory=lambda: datetime.now().astimezone())
    recipe: dict[str, Any]
    data: str
    data_digest: str
    classes: tuple[str, ...]
    student: str
    models: dict[str, str]
    """A hash of the weights and preprocessing of each teacher, and of the starting student."""
    methods: dict[str, str] = {}
    """A hash of the code of each custom loss and hint."""
    state: State = "running"
    message: str = ""
    hint_scales: dict[str, float] = {}
    control_was_reused: bool = False
    versions: dict[str, str] = {}


@dataclass(frozen=True)
class Checkpoint:
    """All that a run needs to go on from the end of an epoch."""

    history: list[dict[str, float]]
    states: dict[str, dict[str, Tensor]]
    """Of the student and the control: weights, projectors and optimiser."""


def _parsed(content: bytes) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(content))


_remembered = lru_cache(maxsize=128)(_parsed)  # comparing runs reads their predictions many times


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def create(cls, parent: Path, record: Record) -> tuple[Self, BaseFileLock]:
        """A new folder, and its claim."""
        folder = cls(parent / f"{record.created:%Y%m%d-%H%M%S}-{uuid4().hex[:6]}")
        packages = ("distillation-workbench", "torch", "timm", "pillow")
        versions = {name: version(name) for name in packages}
        claim = folder._lock("claim")
        try:
            folder.path.mkdir(parents=True)
            claim.acquire()
            folder._write(record.model_copy(update={"versions": versions}))
        except OSError as error:
            raise WorkbenchError(
                f"No run can be saved in {str(parent)!r} ({error.strerror}); free it, or give the "
                "study another folder with runs=."
            ) from None
        return folder, claim

    def reopen(self) -> BaseFileLock:
        """Claim an unfinished run. The results of its early end stay until there are new ones."""
        claim = self._lock("claim")
        try:
            claim.acquire(timeout=1)
            with self.training_lock().acquire(timeout=1):
                if self.record().state == "finished":
                    raise WorkbenchError(f"The run {self.path.name} has finished; start a new one.")
                self.update(state="running", message="")
                for name in ("stop", "error.txt"):
                    (self.path / name).unlink(missing_ok=True)
                for draft in self.path.glob(".*.draft"):
                    draft.unlink()
        except (WorkbenchError, OSError) as error:
            claim.release()
            cause = "it is still running" if isinstance(error, Timeout) else first_line(error)
            raise WorkbenchError(f"The run {self.path.name} can't be resumed: {cause}.") from None
        return claim

    def training_lock(self) -> BaseFileLock:
        """Held by the process that trains, which may outlive the kernel that holds the claim."""
        return self._lock("training")

    def record(self) -> Record:
        try:
            stored = json.loads((self.path / "run.json").read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise WorkbenchError(
                    f"The run {self.path.name!r} is from a newer workbench; upgrade to open it."
                )
            # A setting that came after the run was stored is off by default.
            stored["recipe"] = Recipe().model_dump(mode="json") | stored["recipe"]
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
            with (
                self._lock("claim").acquire(blocking=False),
                self.training_lock().acquire(blocking=False),
            ):
                state = self.record().state  # it may have ended a moment ago
        except Timeout:
            return "running"
        return "interrupted" if state == "running" else state

    def update(self, **changes: Any) -> None:
        self._write(self.record().model_copy(update=changes))

    def end(self, state: State, **changes: Any) -> None:
        self.update(state=state, **changes)
        if state == "finished":
            self._checkpoint.unlink(missing_ok=True)

    def table(self, name: str) -> pd.DataFrame:
        """Empty until the trainer first writes it."""
        try:
            content = (self.path / f"{name}.parquet").read_bytes()
            return (_remembered if name == "predictions" else _parsed)(content).copy()
        except FileNotFoundError:
            return pd.DataFrame()
        except (OSError, ValueError) as error:
            raise self._damaged(f"{name}.parquet", error) from None

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        write_atomically(self.path / f"{name}.parquet", table.to_parquet(index=False))

    def checkpoint(self) -> Checkpoint | None:
        if not self._checkpoint.exists():
            return None
        states: dict[str, dict[str, Tensor]] = {}
        try:
            with safetensors.safe_open(self._checkpoint, "pt") as file:
                for key in file.keys():  # noqa: SIM118
                    arm, name = key.split("/", 1)
                    states.setdefault(arm, {})[name] = file.get_tensor(key).clone()
                return Checkpoint(json.loads(file.metadata()["history"]), states)
        except SafetensorError as error:
            raise self._damaged(self._checkpoint.name, error) from None

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        tensors = {
            f"{arm}/{name}": value
            for arm, state in checkpoint.states.items()
            for name, value in state.items()
        }
        content = safetensors.torch.save(tensors, {"history": json.dumps(checkpoint.history)})
        write_atomically(self._checkpoint, content)

    def weights(self, arm: str) -> Path:
        return self.path / f"{arm}.safetensors"

    @property
    def stop_request(self) -> Path:
        return self.path / "stop"

    @property
    def _checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    def _damaged(self, name: str, error: Exception) -> WorkbenchError:
        return WorkbenchError(
            f"{name} of the run {self.path.name} is damaged ({first_line(error)}); copy it again, "
            "or start the run anew."
        )

    def _write(self, record: Record) -> None:
        write_atomically(self.path / "run.json", record.model_dump_json(indent=2).encode())

    def _lock(self, name: str) -> BaseFileLock:
        return FileLock(self.path / f".{name}.lock", thread_local=False)
