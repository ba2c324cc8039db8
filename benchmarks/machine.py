"""What every benchmark needs."""

import os
import platform
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from unittest.mock import patch


def describe_machine() -> str:
    return (
        f"{os.cpu_count()} {platform.machine()} cores, {platform.system()}, "
        f"Python {platform.python_version()}, torch {version('torch')}"
    )


@contextmanager
def empty_cache() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, WORKBENCH_CACHE=folder):
        yield
