"""The chart of a finding's evidence."""

import textwrap
from itertools import cycle

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench.figures import training
from workbench.figures.style import (
    NEUTRAL,
    OTHERS,
    STUDENT,
    TEACHER,
    axis,
    faded,
    figure,
    hover,
    log_scale,
    named_axis,
    plain,
)

MOST_POINTS = 300


def shares(table: pd.DataFrame) -> go.Figure:
    """A bar for each share, with its interval where it has one."""
    value, low, high = (100 * table[name].astype(float) for name in ("value", "low", "high"))
    places = list(range(len(table)))
    colours = [
        STUDENT
        if name.startswith("student")
        else TEACHER
        if name.startswith("teacher")
        else NEUTRAL
        for name in table.index
    ]
    intervals = [
        f"95% interval {a:.1f} to {b:.1f}" if a == a else "exact"
        for a, b in zip(low, high, strict=True)
    ]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": value.tolist(),
        "y": places,
        "width": 0.55,
        "marker": {"color": [faded(one, 0.75) for one in colours], "line": {"width": 0}},
        "error_x": {
            "array": (high - value).fillna(0).tolist(),
            "arrayminus": (value - low).fillna(0).tolist(),
            "color": NEUTRAL,
            "thickness": 1.5,
            "width": 3,
        },
        **hover(intervals),
    }
    labels = {
        "type": "scatter",
        "mode": "text",
        "x": (high.fillna(value) + 2).tolist(),
        "y": places,
        "text": [f"{one:.0f}%" for one in value],
        "textposition": "middle right",
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    wrapped = [
        "<br>".join(map(plain, textwrap.wrap(name, 28, max_lines=2))) for name in table.index
    ]
    return figure(
        [bars, labels],
        axis("per cent, with 95% interval", range=[0, 114], tickvals=[0, 25, 50, 75, 100]),
        named_axis("evidence", [], tickvals=places, ticktext=wrapped, autorange="reversed"),
        60 + 38 * max(3, len(table)),
        showlegend=False,
    )


def losses(table: pd.DataFrame) -> go.Figure:
    """A long log is thinned to each stretch's highest value, which keeps its spikes."""
    finite = table.replace(np.inf, np.nan).reset_index()
    thinned = finite.groupby(np.arange(len(table)) * MOST_POINTS // len(table)).max()
    others = cycle(OTHERS[1:])
    known = training.LOSS_COLOURS | {"total": NEUTRAL}
    traces = [
        training.line(str(name), values.dropna(), known.get(str(name)) or next(others), None)
        for name, values in thinned.set_index(table.index.name).items()
    ]
    scale = log_scale(y for trace in traces for y in trace["y"])
    first, last = table.index.min(), table.index.max()
    margin = 0.03 * (last - first) or 1
    steps = axis(str(table.index.name), range=[first - margin, last + margin])
    return figure(traces, steps, axis("loss", **scale), 230, showlegend=True)
