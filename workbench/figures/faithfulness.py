"""Deletion and insertion curves."""

import pandas as pd
import plotly.graph_objects as go

from workbench.figures.style import NEUTRAL, STUDENT, TEACHER, axis, figure
from workbench.figures.training import line


def curves(table: pd.DataFrame, is_student: bool) -> go.Figure:
    percents = (100 * table).set_axis(100 * table.index)
    traces = [
        line(name, percents[kind + suffix], colour, None, dash)
        for kind, dash, verb in (
            ("deletion", "solid", "removed"),
            ("insertion", "dash", "put back"),
        )
        for suffix, name, colour in (
            ("", f"hottest {verb}", STUDENT if is_student else TEACHER),
            ("_random", f"random {verb}", NEUTRAL),
        )
    ]
    across, up = (
        axis("share of the pixels (%)"),
        axis("confidence (%)", range=[0, 102]),
    )
    return figure(traces, across, up, 260, showlegend=True)
