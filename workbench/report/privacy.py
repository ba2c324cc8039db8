"""Keeping this machine's folders, and with them its user's name, out of a report."""

import re
from pathlib import Path

_PART = r"[^\s/\\]+"
_SPACED = rf"""(?:(?![^\s/\\]*(?:\.\w{{3,4}}\W*|[,;])\s){_PART}\ ){{0,4}}(?!['"(]|\w:){_PART}"""
"""A folder's name may hold a few spaces, though not after a comma or a file's suffix."""
_HOME = re.compile(
    rf"(?<!\w)(?:[A-Za-z]:)?[/\\]+(?:home|Users)[/\\]+(?:{_SPACED}(?=[/\\])|[\w.-]+)"
)
_PATH = re.compile(
    rf"(?<![\w.%)</\\])(?:[A-Za-z]:|~\w*|\.\.)?[/\\]+{_PART}[/\\]+(?:{_SPACED}[/\\]+)*(?=\S)"
    rf"|(?<![\w.])~[/\\](?:{_SPACED}[/\\]+)*(?=\S)"
)
_ADDRESS = re.compile(r"(\bhttps?://\S+)")


def without_paths(text: str) -> str:
    """An absolute path, or one that climbs out with `..`, keeps only its last part."""
    parts = _ADDRESS.split(text)
    parts[::2] = (_PATH.sub("", _HOME.sub("~", part)) for part in parts[::2])
    return "".join(parts).encode(errors="replace").decode()  # a file's name need not be valid text


def data_name(name: str) -> str:
    """Data kept straight in the home folder would go by its user's name."""
    return "the data" if name == Path.home().name else name
