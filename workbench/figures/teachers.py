"""Purity, calibration and conflict."""

import pandas as pd
import plotly.graph_objects as go

from workbench.figures.style import (
    NEUTRAL,
    TEACHER,
    axis,
    colours,
    faded,
    figure,
    hover,
    matrix,
    named_axis,
    plain,
    rising,
)

SYMBOLS = ("circle", "square", "triangle-up", "cross", "diamond")


def purity(table: pd.DataFrame) -> go.Figure:
    names = list(table.index)
    described = hover(
        f"<b>{plain(name)}</b><br>purity {row.purity:.1%}, accuracy {row.accuracy:.1%}<br>"
        f"calibration error {row.ece:.1%}"
        for name, row in table.iterrows()
    )
    measures = {
        "purity": ("purity", "#7b68c8"),
        "accuracy": ("accuracy", "#009e73"),
        "ece": ("calibration error", NEUTRAL),
    }
    traces = [
        {
            "type": "bar",
            "name": title,
            "y": (100 * table[column]).tolist(),
            "marker": {"color": colour},
            "text": [f"{100 * value:.0f}" for value in table[column]],
            "textposition": "outside",
            "cliponaxis": False,
            "textfont": {"size": 11},
            "customdata": names,
            **described,
        }
        for column, (title, colour) in measures.items()
    ]
    return figure(
        traces, named_axis("model", names, 18), axis("share (%)", range=[0, 108]), bargap=0.22
    )


def reliability(table: pd.DataFrame, teacher: str) -> go.Figure:
    """A point's `customdata` is its row in `table`."""
    palette = colours(table["model"].unique(), teacher)
    traces = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": plain(name, 18),
            "x": (100 * bins["confidence"]).tolist(),
            "y": (100 * bins["accuracy"]).tolist(),
            "line": {"color": faded(palette[name], 0.6), "width": 1.5},
            "marker": {
                "size": 7,
                "color": palette[name],
                "symbol": SYMBOLS[-1 if name == "student" else place % 4],
            },
            "customdata": bins.index.tolist(),
            **hover(
                f"{plain(name)}: {len(row.images)} images<br>"
                f"{row.confidence:.0%} sure, {row.accuracy:.0%} right"
                for row in bins.itertuples()
            ),
        }
        for place, (name, bins) in enumerate(table.groupby("model", sort=False))
    ]
    diagonal = {
        "type": "line",
        "x0": 0,
        "y0": 0,
        "x1": 100,
        "y1": 100,
        "layer": "below",
        "line": {"color": NEUTRAL, "width": 1, "dash": "dash"},
    }
    note = {
        "x": 1,
        "y": 100,
        "text": "below the line<br>is overconfident",
        "align": "left",
        "showarrow": False,
        "xanchor": "left",
        "yanchor": "top",
        "opacity": 0.75,
    }
    return figure(
        traces,
        axis("confidence (%)", range=[0, 103]),
        axis("accuracy (%)", range=[-3, 104]),
        shapes=[diagonal],
        annotations=[note],
    )


def divergence(table: pd.DataFrame, measure: str) -> go.Figure:
    names = list(table.index)
    described = [
        [f"{measure.upper()}({plain(a)} ‖ {plain(b)}) = {table.loc[a, b]:.4f} nats" for b in names]
        for a in names
    ]
    texts = [["" if a == b else f"{table.loc[a, b]:.3f}" for b in names] for a in names]
    values = table.to_numpy()
    trace = matrix(
        values.tolist(),
        texts,
        described,
        rising(TEACHER),
        f"{measure.upper()} (nats)",
        zmin=0,
        zmax=1.3 * values.max() or 1,
    )
    two_lines = [plain(name, 18).replace(".", "<br>", 1) for name in names]
    return figure(
        [trace],
        named_axis("teacher", names, ticktext=two_lines),
        named_axis("teacher", names, 18, autorange="reversed"),
        110 + 40 * len(names),
    )
