"""Where the workbench keeps things, and how it writes them safely."""

import hashlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path

from workbench.errors import WorkbenchError

PathLike = str | os.PathLike[str]


def cache_folder() -> Path:
    chosen = os.environ.get("WORKBENCH_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("distillation-workbench")


def bundled(name: str) -> Path:
    """`assets` or `notebooks`: inside the installed package, or beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def digest(*parts: object) -> str:
    """A SHA-256 of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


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
