"""A panel's error banner and progress bar."""

import logging
import time
from collections.abc import Callable

import ipywidgets as widgets

from workbench.errors import WorkbenchError
from workbench.panels.views import Text, set_visible, stack
from workbench.progress import reporting_to

PROGRESS_SECONDS = 0.25


class Feedback:
    def __init__(self) -> None:
        self.banner, self._task = Text("error"), Text("muted")
        self._bar = widgets.FloatProgress(max=1)
        self._busy = stack(self._task, self._bar, kind="wb-section")
        set_visible(self._busy, False)
        self.widgets = (self.banner, self._busy)

    def attempt(self, action: Callable[[], object]) -> str:
        """Run `action` with its progress showing, and give its error, which would else vanish."""
        due = time.monotonic() + PROGRESS_SECONDS

        def update(task: str, share: float) -> None:
            nonlocal due
            if time.monotonic() > due:
                due = time.monotonic() + PROGRESS_SECONDS
                self._task.show(f"{task}: {share:.0%}")
                self._bar.value = share
                set_visible(self._busy, True)

        try:
            with reporting_to(update):
                return error_of(action)
        finally:
            set_visible(self._busy, False)


def error_of(action: Callable[[], object]) -> str:
    """Runs it, and gives what went wrong, or nothing."""
    try:
        action()
    except WorkbenchError as error:
        return str(error)
    except Exception as error:
        logging.getLogger("workbench").exception("A panel failed")
        return f"Unexpected {type(error).__name__}: {error}. The traceback is in the log."
    return ""
