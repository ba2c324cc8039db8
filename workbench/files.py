"""Where the workbench keeps things, and how it writes them safely."""

import hashlib
import json
import os
import time
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from platformdirs import user_cache_path

from workbench.errors import WorkbenchError, first_line

PathLike = str | os.PathLike[str]


def cache_folder() -> Path:
    chosen = os.environ.get("WORKBENCH_CACHE")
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


def write_new(path: Path, content: bytes) -> None:
    """Refuses if something else is there already."""
    write_if_absent(path, content)
    if not path.is_file() or path.read_bytes() != content:
        raise WorkbenchError(
            f"{path.name!r} already exists, and was left as it is; choose another name."
        )


def write_if_absent(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise WorkbenchError(
            f"{str(path.parent)!r} can't be written to ({error.strerror}); choose another folder."
        ) from None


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
