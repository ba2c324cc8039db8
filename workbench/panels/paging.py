"""Paging through a selection of images."""

from collections.abc import Callable, Sequence

import ipywidgets as widgets

from workbench.panels.panel import Panel
from workbench.panels.shared import Selection
from workbench.panels.views import Cards, Text, controls, stack


class Pager:
    """Parts that show a page depend on "page"."""

    def __init__(self, panel: Panel, size: int) -> None:
        self._panel, self._size, self._start = panel, size, 0
        self._rows: list[int] = []
        self._position = Text("muted")
        self._back = panel.button("‹", lambda: self._turn(-1), tooltip="Previous page")
        self._on = panel.button("›", lambda: self._turn(1), tooltip="Next page")
        self.widget = controls(self._position, self._back, self._on, tight=True)

    def _turn(self, pages: int) -> None:
        if 0 <= self._start + pages * self._size < len(self._rows):
            self._start += pages * self._size
            self._panel.refresh({"page"})

    def page(self, rows: Sequence[int]) -> list[int]:
        """The current page of `rows`; other rows than last time start at their first page."""
        if list(rows) != self._rows:
            self._rows, self._start = list(rows), 0
        page = [int(row) for row in self._rows[self._start : self._start + self._size]]
        end = self._start + len(page)
        self._position.show(f"{self._start + 1:,}–{end:,} of {len(rows):,}" if page else "none")
        self._back.disabled, self._on.disabled = not self._start, end >= len(rows)
        return page


class Strip:
    """A row of thumbnails that shows what was last clicked in a panel's charts."""

    def __init__(self, panel: Panel, default: Callable[[], Selection], *needs: str) -> None:
        self._panel, self._default = panel, default
        self._clicked: Selection | None = None
        self._title, self._cards, self._pager = (
            Text("title", "", "wb-grow"),
            Cards(),
            Pager(panel, 6),
        )
        panel.part(self._forget, *needs)
        thumbnails = panel.view(
            self._cards,
            "",
            self._draw,
            "strip",
            "page",
            "image",
            *needs,
            on_click=lambda click: panel.shared.change(image=click.data),
        )
        heading = [self._title, self._pager.widget]
        if panel.open_tab:
            heading.insert(
                1,
                panel.button("See their heatmaps", self._open_heatmaps, _dom_classes=["wb-quiet"]),
            )
        self.widget: widgets.Widget = stack(controls(*heading), thumbnails, kind="wb-section")

    def select(self, selection: Selection) -> None:
        self._clicked = selection
        first = {"image": int(selection.rows[0])} if len(selection.rows) else {}
        self._panel.shared.change(selection=selection, **first)
        self._panel.refresh(set() if first else {"strip"})
        self._cards.reveal()

    def _forget(self) -> None:
        self._clicked = None

    def _open_heatmaps(self) -> None:
        self._panel.shared.change(selection=self._clicked or self._default())
        if self._panel.open_tab:
            self._panel.open_tab("Heatmaps")

    def _draw(self) -> object:
        panel, selection = self._panel, self._clicked or self._default()
        self._title.show(selection.title)
        models = list(selection.models or (panel.teacher, "student"))
        page = self._pager.page(selection.rows)
        return panel.call(panel.study.plot.images, page, models=models, chosen=panel.shared.image)
