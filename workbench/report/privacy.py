"""Keeping this machine's folders, and with them its user's name, out of a report."""

import re
from pathlib import Path

_PATH = re.compile(
    r"""(?P<address>\bhttps?://\S+)
      | (?<![\w.%)</\\]) (?:[A-Za-z]:|~\w*|\.\.)? [/\\]+  # where a path begins
        (?: (?: (?![^\s/\\]*\.\w{3,4}\W*\ ) [^\s/\\]+\  ){0,4}  # a folder's name may hold spaces,
            (?!['"(]) [^\s/\\]+ [/\\]+ )+                      # but not after a file's suffix
    """,
    re.VERBOSE,
)


def without_paths(text: str) -> str:
    """An absolute path, or one that climbs out with `..`, keeps only its last part."""
    kept = _PATH.sub(lambda found: found["address"] or "", text)
    return kept.encode(errors="replace").decode()  # a file's name need not be valid text


def data_name(name: str) -> str:
    """Data kept straight in the home folder would go by its user's name."""
    return "the data" if name == Path.home().name else name
