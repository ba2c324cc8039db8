"""What all charts share. The colours are Okabe and Ito's, safe for colour-blind readers."""

import html
import math
from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

import plotly.graph_objects as go
from PIL import ImageColor

TEACHER, STUDENT, NEUTRAL = "#2b8ad0", "#e88c0c", "#8a8f98"
OTHERS = ("#009e73", "#cc79a7", "#56b4e9", "#b8a800", "#d55e00")
LONGEST_LABEL = 26

Trace = dict[str, Any]


def colours(models: Iterable[str], teacher: str) -> dict[str, str]:
    """The chosen teacher is always blue, and the student always orange."""
    others = cycle(OTHERS)
    return {
        name: {teacher: TEACHER, "student": STUDENT}.get(name) or next(others) for name in models
    }


def faded(colour: str, opacity: float) -> str:
    """See-through colours suit the light theme and the dark one alike."""
    return f"rgba{(*ImageColor.getrgb(colour), opacity)}"


def plain(text: object, limit: int | None = None) -> str:
    """Plotly reads tags in text, and users' names must stay text."""
    return html.escape(shortened(str(text), limit) if limit else str(text), quote=False)


def shortened(text: str, limit: int) -> str:
    """Long names often differ only at their ends."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}…{text[-(limit - limit // 2 - 1) :]}"


def axis(title: str, **settings: Any) -> dict[str, Any]:
    return {
        "title": {"text": title, "standoff": 8},
        "automargin": True,
        "zeroline": False,
        "ticks": "",
        "ticklabelstandoff": 3,
        "fixedrange": True,
    } | settings


def named_axis(
    title: str, names: Sequence[object], limit: int = LONGEST_LABEL, **settings: Any
) -> dict[str, Any]:
    """Names at 0, 1, 2 and so on, so that a class called 10 is never taken for a number."""
    ticks = {
        "tickvals": list(range(len(names))),
        "ticktext": [plain(name, limit) for name in names],
    }
    return axis(title, showgrid=False, **ticks) | settings


def log_scale(values: Iterable[float]) -> dict[str, Any]:
    """A logarithmic axis that is at least a decade tall, so that it always has labelled ticks."""
    powers = [math.log10(value) for value in values if 0 < value < math.inf] or [0.0]
    middle, reach = (max(powers) + min(powers)) / 2, max(0.55, 0.54 * (max(powers) - min(powers)))
    ticks = (
        {"dtick": "D2", "minorloglabels": "complete"}
        if reach < 1.2
        else {"dtick": math.ceil(reach / 4)}
    )
    return {"type": "log", "range": [middle - reach, middle + reach], "tickformat": "~g", **ticks}


def hover(texts: Iterable[Any]) -> dict[str, Any]:
    return {"hovertext": list(texts), "hoverinfo": "text"}


def figure(
    traces: Sequence[Trace], x: dict[str, Any], y: dict[str, Any], height: int = 290, **layout: Any
) -> go.Figure:
    shared = {
        "template": {},
        "height": height,
        "xaxis": x,
        "yaxis": y,
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.02,
            "yanchor": "bottom",
            "itemclick": False,
            "itemdoubleclick": False,
        },
        "hovermode": "closest",
        "dragmode": False,
        "barcornerradius": 2,
    }
    return go.Figure(list(traces), shared | layout)


def matrix(
    values: Any,
    cell_texts: Any,
    hover_texts: Any,
    scale: list[list[Any]],
    unit: str,
    **limits: float,
) -> Trace:
    return {
        "type": "heatmap",
        "z": values,
        "text": cell_texts,
        "texttemplate": "%{text}",
        "textfont": {"size": 11},
        "colorscale": scale,
        "colorbar": {
            "title": {"text": unit, "side": "right"},
            "thickness": 9,
            "outlinewidth": 0,
            "xpad": 4,
        },
        "xgap": 2,
        "ygap": 2,
        **hover(hover_texts),
        **limits,
    }


def rising(colour: str) -> list[list[Any]]:
    return [[0, faded(colour, 0.05)], [1, faded(colour, 0.9)]]


def marker_line(x: float, label: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A labelled vertical line, as a shape and an annotation."""
    line = {
        "type": "line",
        "x0": x,
        "x1": x,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": {"color": NEUTRAL, "width": 1, "dash": "dash"},
    }
    note = {
        "x": x,
        "yref": "paper",
        "y": 1,
        "text": label,
        "showarrow": False,
        "xanchor": "left",
        "yanchor": "top",
    }
    return line, note
