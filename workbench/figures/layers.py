"""The CKA matrix, with each layer's shape and a thumbnail of its activity."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from workbench.figures.cards import points
from workbench.figures.style import STUDENT, TEACHER, axis, figure, matrix, plain, rising

THUMBNAIL = 0.88
"""The side of a thumbnail, in cells."""


def similarity(
    table: pd.DataFrame,
    shapes: tuple[Mapping[str, str], Mapping[str, str]],
    thumbnails: tuple[Mapping[str, str], Mapping[str, str]],
    hints: Collection[tuple[str, str]],
    best: Sequence[tuple[str, str]],
    gains: Mapping[tuple[str, str], float],
) -> go.Figure:
    """`shapes` and `thumbnails` (data addresses) are the teacher's, then the student's."""
    rows, columns = list(table.index), list(table.columns)
    described = [
        [
            f"teacher {plain(a)} ({shapes[0][a]})<br>"
            f"student {plain(b)} ({shapes[1][b]})<br>CKA {table.loc[a, b]:.3f}"
            for b in columns
        ]
        for a in rows
    ]
    texts = table.map(lambda value: "–" if pd.isna(value) else f"{value:.2f}").to_numpy().tolist()
    trace = matrix(
        table.to_numpy().tolist(), texts, described, rising(TEACHER), "linear CKA", zmin=0, zmax=1
    )

    def thumbnail(source: str, x: float, y: float) -> dict[str, Any]:
        place = {"xref": "x", "yref": "y", "x": x, "y": y, "xanchor": "center", "yanchor": "middle"}
        return {"source": source, "sizex": THUMBNAIL, "sizey": THUMBNAIL, **place}

    def labelled(
        title: str, paths: list[str], shape: Mapping[str, str], **settings: Any
    ) -> dict[str, Any]:
        labels = [f"<b>{plain(path, 24)}</b><br>{shape[path]}" for path in paths]
        ticks = {"tickvals": list(range(len(paths))), "ticktext": labels, "tickfont": {"size": 11}}
        return axis(title, showgrid=False, constrain="domain", **ticks, **settings)

    outlines = [
        {
            "type": "rect",
            "x0": x - 0.47,
            "x1": x + 0.47,
            "y0": y - 0.47,
            "y1": y + 0.47,
            "line": {"color": STUDENT, "width": 3},
        }
        for y, a in enumerate(rows)
        for x, b in enumerate(columns)
        if (a, b) in hints
    ]

    def badge(pair: tuple[str, str], text: str, colour: str, at: float) -> dict[str, Any]:
        """In the cell's top left corner, or its bottom right."""
        anchors = (
            {"xanchor": "left", "yanchor": "top"}
            if at < 0
            else {"xanchor": "right", "yanchor": "bottom"}
        )
        place = {"x": columns.index(pair[1]) + at, "y": rows.index(pair[0]) + at, **anchors}
        return {
            "text": f"<b>{text}</b>",
            "showarrow": False,
            "bgcolor": colour,
            "borderpad": 0,
            "font": {"size": 11, "color": "white"},
            **place,
        }

    badges = [badge(pair, f" {rank} ", "#44484f", -0.45) for rank, pair in enumerate(best, 1)]
    badges += [
        badge(pair, f" {points(gain)} ", "#007a59" if gain > 0 else "#b34e00", 0.45)
        for pair, gain in gains.items()
        if pair[0] in rows and pair[1] in columns
    ]
    cell = 76 if len(rows) < 7 else 46
    return figure(
        [trace | {"textfont": {"size": 13 if len(columns) < 9 else 10}}],
        labelled(
            "student layer (channels × height × width)",
            columns,
            shapes[1],
            range=[-1.5, len(columns) - 0.5],
        ),
        labelled("teacher layer", rows, shapes[0], range=[len(rows) + 0.5, -0.5]),
        85 + cell * (len(rows) + 1),
        images=[thumbnail(thumbnails[0][path], -1, y) for y, path in enumerate(rows)]
        + [thumbnail(thumbnails[1][path], x, len(rows)) for x, path in enumerate(columns)],
        shapes=outlines,
        annotations=badges,
    )
