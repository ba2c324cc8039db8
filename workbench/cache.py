"""Arrays kept by content key, in memory and on disk. Anything here can be computed again."""

import io
import re
import threading
import time
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from workbench.files import cache_folder, digest, write_atomically

Arrays = dict[str, np.ndarray]

VERSION = 2
"""Raise it when a measure's definition changes."""
DISK_BYTES = 2 * 1024**3
MEMORY_BYTES = 512 * 1024**2
DRAFT_SECONDS = 600
OURS = re.compile(r"[0-9a-f]{64}\.(npz|parquet)|\.[0-9a-f]{32}\.draft")


class Cache:
    def __init__(self, subfolder: str = "") -> None:
        self._folder = cache_folder() / subfolder
        self._room = 0
        """The bytes that may be written before the folder is measured again."""
        self._held: OrderedDict[str, Arrays] = OrderedDict()
        self._held_bytes = 0
        self.lock = threading.RLock()
        """Held while measuring: hooks are not thread-safe, and callbacks run beside cells."""

    def get(self, key: object, disk: bool = True) -> Arrays | None:
        name = digest(VERSION, key)
        if name in self._held:
            self._held.move_to_end(name)
            return self._held[name]
        if not disk:
            return None
        path = self._folder / f"{name}.npz"
        try:
            # The archive's checksums reveal a damaged entry, which is then simply absent.
            with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as archive:
                arrays = dict(archive)
        except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile):
            return None
        with suppress(OSError):
            path.touch()
        return self._hold(name, arrays)

    def has(self, key: object) -> bool:
        """Whether it is on disk, without reading it."""
        return (self._folder / f"{digest(VERSION, key)}.npz").is_file()

    def put(self, key: object, arrays: Arrays, disk: bool = True) -> Arrays:
        name = digest(VERSION, key)
        if disk:
            archive = io.BytesIO()
            np.savez(archive, **arrays)  # type: ignore[arg-type]
            with suppress(OSError):  # a full disk costs the next kernel time, and nothing else
                write_atomically(self._folder / f"{name}.npz", archive.getvalue())
                self._room -= archive.tell()
                if self._room < 0:
                    self._prune()
        return self._hold(name, arrays)

    def remember(self, key: object, compute: Callable[[], Arrays], disk: bool = True) -> Arrays:
        found = self.get(key, disk)
        return self.put(key, compute(), disk) if found is None else found

    def _hold(self, name: str, arrays: Arrays) -> Arrays:
        self._held_bytes += _size(arrays) - _size(self._held.pop(name, {}))
        self._held[name] = arrays
        while self._held_bytes > MEMORY_BYTES and len(self._held) > 8:
            self._held_bytes -= _size(self._held.popitem(last=False)[1])
        return arrays

    def _prune(self) -> None:
        """Other kernels may be pruning too, and a killed one may have left a draft."""
        entries = []
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                entries += [(path.stat(), path)] if OURS.fullmatch(path.name) else []
        room, self._room = DISK_BYTES, DISK_BYTES // 32
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            room -= status.st_size
            is_abandoned = path.suffix == ".draft" and status.st_mtime < time.time() - DRAFT_SECONDS
            if room < 0 or is_abandoned:
                path.unlink(missing_ok=True)


def _size(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())
