"""Where the student falls behind."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench.figures.style import (
    NEUTRAL,
    STUDENT,
    TEACHER,
    axis,
    faded,
    figure,
    hover,
    matrix,
    named_axis,
    plain,
)

MOST_CLASSES = 14


def _height(classes: int) -> int:
    return max(250, 130 + 22 * classes)


def class_gap(table: pd.DataFrame) -> go.Figure:
    shown = table.head(MOST_CLASSES)
    names, places = list(shown.index), list(range(len(shown)))
    described = hover(
        f"<b>{plain(name)}</b>, {row.images:,.0f} images<br>"
        f"teacher {row.teacher:.0%}, student {row.student:.0%}"
        for name, row in shown.iterrows()
    )
    per_class = {"y": places, "customdata": names, **described}
    span = {
        "type": "bar",
        "orientation": "h",
        "base": (100 * shown["student"]).tolist(),
        "x": (100 * shown["gap"]).tolist(),
        "width": 0.4,
        "marker": {"color": faded(NEUTRAL, 0.3), "line": {"width": 0}},
        "showlegend": False,
    }
    dots = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": role,
            "x": (100 * shown[role]).tolist(),
            "marker": {"color": colour, "size": 12, "symbol": symbol},
        }
        for role, colour, symbol in (
            ("teacher", TEACHER, "circle"),
            ("student", STUDENT, "diamond"),
        )
    ]
    lowest = 100 * shown[["teacher", "student"]].min(axis=None)
    title = (
        "class"
        if len(shown) == len(table)
        else f"the {len(shown)} widest gaps of {len(table):,} classes"
    )
    return figure(
        [trace | per_class for trace in (span, *dots)],
        axis("accuracy on the class (%)", range=[0.9 * lowest - 3, 103]),
        named_axis(title, names, range=[len(shown) - 0.4, -0.6]),
        _height(len(shown)),
    )


def confusion_difference(table: pd.DataFrame, class_count: int) -> go.Figure:
    counts = table.to_numpy()
    # The diagonal repeats the class gap, and would drown the mistakes.
    worse = np.where(np.eye(len(counts), dtype=bool), np.nan, counts)
    reach = max(1, np.nanmax(np.abs(worse)))
    described = [
        [
            f"<b>{plain(label)}</b> called <b>{plain(answer)}</b><br>"
            f"{abs(count)} {'fewer' if count < 0 else 'more'} by the student"
            for answer, count in row.items()
        ]
        for label, row in table.iterrows()
    ]
    texts = [
        [
            f"{count:.0f}".replace("-", "−") if abs(count) >= max(1, reach / 8) else ""
            for count in row
        ]
        for row in worse
    ]
    scale = [
        [0, faded(TEACHER, 0.9)],
        [0.499, faded(TEACHER, 0.04)],
        [0.5, faded(NEUTRAL, 0.07)],
        [0.501, faded(STUDENT, 0.04)],
        [1, faded(STUDENT, 0.9)],
    ]
    trace = matrix(
        worse.tolist(),
        texts,
        described,
        scale,
        "student − teacher, images",
        zmin=-reach,
        zmax=reach,
    )
    part = "" if len(table) == class_count else f" ({len(table)} of {class_count:,})"
    return figure(
        [trace | {"hoverongaps": False, "textfont": {"size": 10}}],
        named_axis("predicted class", list(table.columns), 16, tickangle=-40),
        named_axis(f"true class{part}", list(table.index), 16, autorange="reversed"),
        _height(len(table)),
    )
