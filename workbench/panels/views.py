"""The two custom widgets, and the boxes that lay them out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets as widgets
import plotly.graph_objects as go
import traitlets
from plotly.offline import get_plotlyjs

from workbench.figures.cards import Card, card, stylesheet

HERE = Path(__file__).parent
UNSET = ""
"""The value of a menu's option for none. Given None itself, ipywidgets blanks the menu."""


def _source(name: str) -> str:
    return (HERE / name).read_text(encoding="utf-8")


@dataclass(frozen=True)
class Click:
    x: Any = None
    y: Any = None
    data: Any = None
    """A point's `customdata`, or an element's `data-pick`."""
    action: str | None = None
    """An element's `data-action`; or "note", with the `text` that was typed."""
    text: str = ""


class _Library(anywidget.AnyWidget):
    """Carries plotly.js to the page once per kernel, so that charts work offline."""

    _esm = "export default {}"
    source = traitlets.Bytes().tag(sync=True)


@cache
def _library() -> _Library:
    return _Library(source=get_plotlyjs().encode())


class View(anywidget.AnyWidget):
    def show(self, content: Any) -> None:
        raise NotImplementedError

    def on_click(self, handle: Callable[[Click], None]) -> None:
        self.on_msg(lambda _, content, buffers: handle(Click(**content)))


class Chart(View):
    _esm = _source("chart.js")
    figure = traitlets.Unicode().tag(sync=True)
    library = traitlets.Instance(_Library).tag(sync=True, **widgets.widget_serialization)

    def __init__(self) -> None:
        super().__init__(library=_library(), _dom_classes=["wb-chart"])

    def show(self, content: go.Figure | None) -> None:
        self.figure = "" if content is None else content.to_json(validate=False)


class Cards(View):
    _esm = _source("cards.js")
    html = traitlets.Unicode().tag(sync=True)

    def __init__(self, *classes: str) -> None:
        super().__init__(_dom_classes=["wb-cards", *classes])

    def show(self, content: Card | None) -> None:
        self.html = "" if content is None else content.html

    def reveal(self) -> None:
        self.send({})


class Text(widgets.HTML):
    """Plain text in one of the stylesheet's kinds, such as "title" or "error"."""

    def __init__(self, kind: str, text: str = "", *classes: str) -> None:
        super().__init__(_dom_classes=list(classes))
        self._kind = kind
        self.show(text)

    def show(self, text: str | None) -> None:
        self.value = card("text", text=text, kind=self._kind).html if text else ""


def styles() -> widgets.HTML:
    return widgets.HTML(
        f"<style>{stylesheet()}{_source('panels.css')}</style>", _dom_classes=["wb-style"]
    )


def stack(*children: widgets.Widget, kind: str = "wb-stack") -> widgets.VBox:
    return widgets.VBox(children, _dom_classes=[kind])


def columns(*children: widgets.Widget) -> widgets.HBox:
    return widgets.HBox(children, _dom_classes=["wb-columns"])


def controls(*children: widgets.Widget, tight: bool = False) -> widgets.HBox:
    return widgets.HBox(children, _dom_classes=["wb-controls", *["wb-tight"] * tight])


def checkbox(label: str) -> widgets.Checkbox:
    return widgets.Checkbox(description=label, indent=False)


def toggle(label: str, hidden: widgets.DOMWidget, **settings: Any) -> widgets.ToggleButton:
    """`hidden` shows only while it is pressed."""
    button = widgets.ToggleButton(description=label, **settings)
    button.observe(lambda change: set_visible(hidden, change.new), "value")
    set_visible(hidden, False)
    return button


def text_field(label: str, value: str, pixels: int) -> widgets.Text:
    """Its value changes on Enter, or when the cursor leaves."""
    field = widgets.Text(value, description=label, continuous_update=False)
    field.add_class("wb-sized").layout.grid_template_columns = f"auto {pixels}px"
    return field


def measure_menu(label: str, measures: Iterable[str]) -> widgets.Dropdown:
    options = [(name.replace("_", " ").replace("kl", "KL"), name) for name in measures]
    return widgets.Dropdown(description=label, options=options)


def set_visible(widget: widgets.DOMWidget, visible: bool) -> None:
    widget.layout.display = None if visible else "none"


def close_all(widget: widgets.Widget) -> None:
    """ipywidgets keeps every widget alive, layout and style included, until it is closed."""
    parts = [
        *getattr(widget, "children", ()),
        getattr(widget, "layout", None),
        getattr(widget, "style", None),
    ]
    for part in parts:
        if isinstance(part, widgets.Widget):
            close_all(part)
    widget.close()


def offer(menu: widgets.Dropdown, options: list[Any]) -> None:
    """Change a menu's options, and keep its choice if that is still among them."""
    if tuple(options) == menu.options:
        return
    chosen = menu.value
    values = [option[1] if isinstance(option, tuple) else option for option in options]
    with menu.hold_sync():
        menu.options = options
        menu.index = values.index(chosen) if chosen in values else 0
