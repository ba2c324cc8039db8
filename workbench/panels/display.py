"""Showing widgets in a cell, and freeing them when the cell is run again."""

from typing import Any

import ipywidgets as widgets
from IPython import get_ipython
from IPython.display import display

from workbench.panels.views import close_all

_shown: dict[str, tuple[str, list["Displayable"]]] = {}
"""By cell: its latest execution, and what that displayed."""


class Displayable:
    widget: widgets.Widget | None = None

    def assemble(self) -> widgets.Widget:
        """The empty frame, which appears at once."""
        raise NotImplementedError

    def frame(self) -> widgets.Widget:
        self.widget = self.widget or self.assemble()
        return self.widget

    def fill(self) -> None:
        """The work that follows, with its progress showing in the frame."""

    def close(self) -> None:
        if self.widget is not None:
            close_all(self.widget)
        self.widget = None

    def _ipython_display_(self) -> None:
        shell: Any = get_ipython()
        if not hasattr(shell, "kernel"):
            print(repr(self))  # a terminal can't show widgets
            return
        self._replace_earlier(shell.get_parent())
        display(self.frame())
        self.fill()

    def _replace_earlier(self, request: dict[str, Any]) -> None:
        cell = request.get("metadata", {}).get("cellId")
        if cell is None:
            return
        execution, earlier = _shown.get(cell, ("", []))
        if execution != request["header"]["msg_id"]:
            _shown.pop(cell, None)
            elsewhere = [one for _, shown in _shown.values() for one in shown]
            for one in earlier:
                if one is not self and one not in elsewhere:
                    one.close()
            earlier = []
        _shown[cell] = (request["header"]["msg_id"], [*earlier, self])
