"""The one exception that users are expected to see."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class WorkbenchError(Exception):
    """A problem that the user can fix. The message names the cause and the fix."""


def listing(names: Iterable[object], limit: int = 5) -> str:
    """The first few names, quoted, and how many more there are."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def unknown(kind: str, name: object, known: Iterable[str]) -> WorkbenchError:
    """An error for a mistyped name, which offers the nearest ones."""
    options = list(known)
    nearest = get_close_matches(str(name), options)
    offer = (
        f"Did you mean {listing(nearest)}?" if nearest else f"Choose from {listing(options, 8)}."
    )
    return WorkbenchError(f"There is no {kind} {str(name)!r}. {offer}")


def invalid(subject: str, error: "ValidationError") -> WorkbenchError:
    """Pydantic's complaints as one sentence."""
    complaints = []
    for problem in error.errors():
        place = ".".join(str(part) for part in problem["loc"])
        cause = (
            problem["msg"]
            .removeprefix("Value error, ")
            .replace("Extra inputs are not permitted", "there is no such setting")
        )
        complaints.append(f"{place}: {cause}" if place else cause)
    return WorkbenchError(f"{subject} is not valid: {'; '.join(complaints)}.")


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote inside a sentence."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
