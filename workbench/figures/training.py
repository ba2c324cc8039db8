"""A run's curves, drawn while it trains and after."""

from itertools import cycle

import pandas as pd
import plotly.graph_objects as go

from workbench.figures.style import (
    NEUTRAL,
    OTHERS,
    STUDENT,
    TEACHER,
    axis,
    figure,
    hover,
    log_scale,
    plain,
)

MOST_POINTS = 80
LOSS_COLOURS = {"task": "#7b68c8", "soft": OTHERS[0], "hint": OTHERS[1]}


def accuracy(history: pd.DataFrame, epochs: int, teacher_accuracy: float) -> go.Figure:
    arms = (
        ("accuracy", "student", STUDENT, "diamond"),
        ("control_accuracy", "control", NEUTRAL, "circle"),
    )
    traces = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": name,
            "x": history["epoch"].tolist(),
            "y": (100 * history[column]).tolist(),
            "line": {"color": colour, "width": 2},
            "marker": {"size": 7, "symbol": symbol},
            **hover(f"{name}: {value:.1%}" for value in history[column]),
        }
        for column, name, colour, symbol in arms
        if column in history
    ]
    teacher = {
        "type": "scatter",
        "mode": "lines",
        "name": "teacher",
        "x": [0, epochs],
        "y": [100 * teacher_accuracy] * 2,
        "line": {"color": TEACHER, "width": 1.5, "dash": "dash"},
        **hover([f"teacher: {teacher_accuracy:.1%}"] * 2),
    }
    x = axis("epoch", range=[-0.02 * epochs, 1.02 * epochs], dtick=max(1, round(epochs / 8)))
    return figure([*traces, teacher], x, axis("validation accuracy (%)"), 270, showlegend=True)


def losses(steps: pd.DataFrame, planned_steps: int) -> go.Figure:
    """Steps are averaged in runs, so that a long run is no heavier to draw than a short one."""
    window = max(1, planned_steps // MOST_POINTS)
    smooth = steps.groupby(steps.index // window).mean()
    terms = smooth.columns.difference(
        ["step", "total", "gradient_norm", "control_task"], sort=False
    )
    hint_colours = cycle(OTHERS[1:])
    traces = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": plain(term, 36),
            "x": smooth["step"].tolist(),
            "y": smooth[term].tolist(),
            "line": {"color": LOSS_COLOURS.get(term) or next(hint_colours), "width": 2},
            **hover(f"{plain(term)}: {value:.3g}" for value in smooth[term]),
        }
        for term in terms
    ]
    y = axis(
        "loss before weighting", **log_scale(value for trace in traces for value in trace["y"])
    )
    return figure(traces, axis("step", range=[0, planned_steps]), y, 270, showlegend=True)
