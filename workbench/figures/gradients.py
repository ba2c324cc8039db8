"""Gradient variance by depth. Norms and biases are left out, as they would make a zigzag."""

from collections.abc import Mapping

import pandas as pd
import plotly.graph_objects as go

from workbench.errors import unknown
from workbench.figures.style import NEUTRAL, Trace, axis, figure, hover, log_scale, plain

MEASURES = {
    "variance": "variance, summed over the layer",
    "per_parameter": "variance per parameter",
    "noise_to_signal": "noise-to-signal (variance ÷ signal²)",
    "cosine_with_task": "cosine with the task gradient",
    "norm_ratio": "norm ÷ the task gradient's norm",
}
SYMBOLS = ("circle", "diamond", "square")


def by_depth(
    tables: Mapping[str, pd.DataFrame], colours: Mapping[str, str], measure: str
) -> go.Figure:
    """A line per table. A point's `customdata` is its table's name and its layer."""
    if measure not in MEASURES:
        raise unknown("gradient measure", measure, MEASURES)
    traces: list[Trace] = []
    unresolved = 0
    for (name, table), symbol in zip(tables.items(), SYMBOLS, strict=False):
        if measure not in table:
            continue
        batch = table["images_per_gradient"].iloc[0]
        shown = table[table["has_matrix"]]
        unresolved += int(shown[measure].isna().sum()) if measure == "noise_to_signal" else 0
        values = (
            shown[measure]
            if measure == "cosine_with_task"
            else shown[measure].where(shown[measure] > 0)
        )
        traces.append(
            {
                "type": "scatter",
                "mode": "lines+markers",
                "name": plain(name, 30) + (f", batches of {batch}" if batch > 1 else ""),
                "x": (100 * shown["depth"]).tolist(),
                "y": values.tolist(),
                "line": {"color": colours[name], "width": 1.5},
                "marker": {"size": 8 if len(shown) < 25 else 5, "symbol": symbol},
                "customdata": [[name, layer] for layer in shown.index],
                **hover(
                    f"{plain(name)}: <b>{plain(layer or 'top level')}</b><br>{value:.3g}"
                    for layer, value in values.items()
                ),
            }
        )
    scale = log_scale(value for trace in traces for value in trace["y"])
    if measure == "cosine_with_task":
        scale = {"range": [-1.08, 1.08], "zeroline": True, "zerolinecolor": NEUTRAL}
    gaps = f"; {unresolved} unresolved" if unresolved else ""
    x = axis(f"depth (% of layers, input to head{gaps})", range=[-3, 103])
    return figure(traces, x, axis(MEASURES[measure], **scale), 310, showlegend=True)
