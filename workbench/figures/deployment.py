"""Accuracy against latency."""

import pandas as pd
import plotly.graph_objects as go

from workbench.figures.style import OTHERS, STUDENT, TEACHER, axis, figure, hover, log_scale, plain

MARKS = {
    "teacher": ("teachers", TEACHER, "circle"),
    "student": ("this student", STUDENT, "diamond"),
    "run": ("runs' students", OTHERS[0], "square-open"),
}


def tradeoff(table: pd.DataFrame, column: str, device: str) -> go.Figure:
    """`column` holds the milliseconds; a row without any is left out."""
    timed = table.dropna(subset=column)
    traces = []
    for kind, rows in timed.groupby("kind", sort=False):
        title, colour, symbol = MARKS[kind]
        traces.append(
            {
                "type": "scatter",
                "mode": "markers+text" if kind == "teacher" else "markers",
                "name": title,
                "x": rows[column].tolist(),
                "y": (100 * rows["accuracy"]).tolist(),
                "text": [plain(name, 18) for name in rows.index],
                "textposition": [("top center", "bottom center")[n % 2] for n in range(len(rows))],
                "cliponaxis": False,
                "customdata": list(rows.index),
                "marker": {
                    "color": colour,
                    "symbol": symbol,
                    "size": 11,
                    "line": {"width": 2, "color": colour},
                },
                **hover(
                    f"<b>{plain(name)}</b> {plain(row.recipe, 60)}<br>"
                    f"{row.accuracy:.1%} at {row[column]:.3g} ms"
                    for name, row in rows.iterrows()
                ),
            }
        )
    lowest, highest = 100 * table["accuracy"].agg(["min", "max"])
    margin = 0.12 * (highest - lowest) + 1
    return figure(
        traces,
        axis(f"median latency on {plain(device, 40)} (ms)", **log_scale(timed[column])),
        axis("validation accuracy (%)", range=[lowest - margin, highest + margin]),
        showlegend=True,
    )
