"""Where the workbench keeps things, and how it writes them safely."""

import hashlib
import json
import os
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from uuid import uuid4

from platformdirs import user_cache_path

from workbench.context import set_to
from workbench.errors import WorkbenchError, first_line

PathLike = str | os.PathLike[str]


_scratch: ContextVar[str | None] = ContextVar("scratch", default=None)


@contextmanager
def without_cache() -> Iterator[None]:
    """Whatever is loaded inside starts from an empty cache, and leaves nothing behind."""
    with tempfile.TemporaryDirectory() as folder, set_to(_scratch, folder):
        yield


def cache_folder() -> Path:
    chosen = _scratch.get() or os.environ.get("WORKBENCH_CACHE")
    return (
        Path(chosen).expanduser().absolute()
        if chosen
        else user_cache_path("distillation-workbench")
    )


def bundled(name: str) -> Path:
    """`assets` or `notebooks`: inside the installed package, or beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def digest(*parts: object) -> str:
    """A SHA-256 of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.expanduser().open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_toml(path: Path, newest_version: int) -> dict[str, Any]:
    try:
        stored = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise WorkbenchError(
            f"{str(path)!r} can't be read ({error.strerror}); check the path."
        ) from None
    except ValueError as error:
        raise WorkbenchError(
            f"{path.name!r} is not UTF-8 TOML ({first_line(error)}); correct that, and write "
            "any Windows path in single quotes."
        ) from None
    if not stored:
        raise WorkbenchError(f"{path.name!r} is empty; save it again.")
    if isinstance(version := stored.get("format_version"), int) and version > newest_version:
        raise WorkbenchError(f"{path.name!r} is for a newer workbench; upgrade to open it.")
    return stored


def existing(given: PathLike) -> Path:
    path = Path(given).expanduser().resolve()
    if not path.exists():
        raise WorkbenchError(f"There is no file or folder {str(path)!r}; check the path.")
    return path


def target_file(path: PathLike, suffix: str) -> Path:
    """Where the user wants a file of this kind, checked before the work that makes it."""
    file = Path(path).expanduser().absolute()
    if file.suffix.lower() != suffix or file.is_dir():
        raise WorkbenchError(
            f"{file.name!r} is no name for this file; give one ending in {suffix}."
        )
    return file


def taken(path: Path) -> WorkbenchError:
    return WorkbenchError(
        f"{path.name!r} already exists, and was left as it is; choose another name."
    )


def write_for_user(path: Path, content: bytes) -> None:
    try:
        write_atomically(path, content)
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> WorkbenchError:
    return WorkbenchError(
        f"{str(path.parent)!r} can't be written to ({error.strerror}); choose another folder."
    )


def write_new(path: Path, content: bytes) -> None:
    """Refuses if something else is there already."""
    write_if_absent(path, content)
    if not path.is_file() or path.read_bytes() != content:
        raise taken(path)


def write_if_absent(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise _unwritable(path, error) from None


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}.draft")
    try:
        draft.write_bytes(content)
        # Windows refuses to replace a file while someone reads it. Our readers are brief.
        for pause in (0.01, 0.05, 0.2, 1.0):
            try:
                draft.replace(path)
                return
            except PermissionError:
                time.sleep(pause)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
