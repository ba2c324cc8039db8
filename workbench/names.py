"""What models are called in a study."""

from collections.abc import Iterable
from itertools import count

STUDENT = "student"


def unique_names(wanted: Iterable[str]) -> list[str]:
    """Teachers of one architecture become `resnet18`, `resnet18 (2)` and so on."""
    taken = [STUDENT]
    for name in wanted:
        numbered = (name if number == 1 else f"{name} ({number})" for number in count(1))
        taken.append(next(option for option in numbered if option not in taken))
    return taken[1:]
