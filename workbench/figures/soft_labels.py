"""What temperature does to soft labels."""

import math
from itertools import pairwise

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench.figures.style import (
    STUDENT,
    TEACHER,
    axis,
    faded,
    figure,
    hover,
    marker_line,
    named_axis,
    plain,
)

MOST_CLASSES = 10
BIN_COUNT = 24
ROLES = (("teacher", TEACHER), ("student", STUDENT))


def distribution(table: pd.DataFrame, label: str) -> go.Figure:
    """`table` has the teacher's column, then the student's."""
    ranks = table.rank(ascending=False, method="first").min(axis=1)
    ranks[label] = 0
    shown = table.loc[ranks.nsmallest(MOST_CLASSES).index].sort_values(
        table.columns[0], ascending=False
    )
    traces = [
        {
            "type": "bar",
            "name": role,
            "y": (100 * chances).tolist(),
            "marker": {"color": colour},
            **hover(f"{role}: {plain(name)} {chance:.1%}" for name, chance in chances.items()),
        }
        for (role, colour), (_, chances) in zip(ROLES, shown.items(), strict=True)
    ]
    title = (
        "class"
        if len(shown) == len(table)
        else f"the likeliest {len(shown)} of {len(table):,} classes"
    )
    classes = named_axis(
        f"{title} (✓ true)", [f"✓ {name}" if name == label else name for name in shown.index], 16
    )
    return figure(traces, classes, axis("probability (%)", range=[0, 100]), 240, bargap=0.25)


def entropy_histograms(teacher: np.ndarray, student: np.ndarray, class_count: int) -> go.Figure:
    """A bar's `customdata` is its role and its two edges."""
    most = math.log(class_count)
    edges = np.linspace(0, most, BIN_COUNT + 1)
    traces = []
    for (role, colour), values in zip(ROLES, (teacher, student), strict=True):
        counts = np.histogram(values.clip(0, most), edges)[0].tolist()
        bins = list(pairwise(edges.tolist()))
        traces.append(
            {
                "type": "bar",
                "name": f"{role}, mean {values.mean():.2f}",
                "y": counts,
                "x": [(low + high) / 2 for low, high in bins],
                "marker": {"color": colour, "line": {"width": 0}},
                "customdata": [[role, low, high] for low, high in bins],
                **hover(
                    f"{role}: {count:,} images<br>{low:.2f} to {high:.2f} nats"
                    for count, (low, high) in zip(counts, bins, strict=True)
                ),
            }
        )
    x = axis(f"entropy (nats; uniform is {most:.2f})", range=[0, most])
    return figure(traces, x, axis("images"), bargap=0.12)


def entropy_curve(
    table: pd.DataFrame, class_count: int, temperature: float, suggested: float
) -> go.Figure:
    traces = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": role,
            "x": table.index.tolist(),
            "y": values.tolist(),
            "line": {"color": colour, "width": 2},
            "marker": {"size": 6, "symbol": symbol},
            **hover(f"{role} at T = {at:g}: {value:.2f} nats" for at, value in values.items()),
        }
        for (role, colour), symbol, (_, values) in zip(
            ROLES, ("circle", "diamond"), table.items(), strict=True
        )
    ]
    line, note = marker_line(suggested, f" suggested T = {suggested:.1f}")
    chosen = marker_line(temperature, "")[0] | {
        "line": {"color": faded(TEACHER, 0.18), "width": 9},
        "layer": "below",
    }
    return figure(
        traces,
        axis(
            "temperature T (the band is your choice)",
            range=[0, max(table.index[-1], suggested, temperature) + 0.5],
        ),
        axis("mean entropy (nats)", range=[0, 1.04 * math.log(class_count)]),
        shapes=[line, chosen],
        annotations=[note | {"y": 0, "yanchor": "bottom"}],
    )
