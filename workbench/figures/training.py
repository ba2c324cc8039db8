"""Runs' curves, drawn while they train and after, and their results side by side."""

from collections.abc import Mapping
from itertools import cycle

import pandas as pd
import plotly.graph_objects as go

from workbench.figures.style import (
    NEUTRAL,
    OTHERS,
    STUDENT,
    TEACHER,
    Trace,
    axis,
    figure,
    hover,
    log_scale,
    plain,
)

MOST_POINTS = 80
LOSS_COLOURS = {"task": "#7b68c8", "soft": OTHERS[0], "hint": OTHERS[1]}
RUN_COLOURS = (STUDENT, "#7b68c8", *OTHERS[:4])
SYMBOLS = ("diamond", "circle", "square", "triangle-up", "cross", "x")
EPOCH_MEASURES = {
    "accuracy": ("validation accuracy (%)", 100),
    "agreement": ("agreement with the teacher (%)", 100),
    "kl": ("KL from the teacher (nats)", 1),
    "heatmap_agreement": ("heatmap agreement (Spearman)", 1),
}
STEP_MEASURES = {
    "losses": ("loss before weighting", ()),
    "weights": ("weight", ("task_weight", "soft_weight", "hint_weight")),
    "temperature": ("temperature", ("temperature",)),
    "gradient_norm": ("gradient norm, before clipping", ("gradient_norm",)),
    "learning_rate": ("learning rate", ("learning_rate",)),
}


def line(
    name: str, values: pd.Series, colour: str, symbol: str | None, dash: str = "solid"
) -> Trace:
    return {
        "type": "scatter",
        "mode": "lines+markers" if symbol else "lines",
        "name": plain(name, 36),
        "x": values.index.tolist(),
        "y": values.tolist(),
        "line": {"color": colour, "width": 2, "dash": dash},
        "marker": {"size": 7 if len(values) < 30 else 3, "symbol": symbol},
        **hover(f"{plain(name)}: {value:.3g}" for value in values),
    }


def _epoch_axis(epochs: float) -> dict[str, object]:
    return axis("epoch", range=[-0.02 * epochs, 1.02 * epochs], dtick=max(1, round(epochs / 8)))


def _per_epoch(history: pd.DataFrame, column: str, measure: str) -> pd.Series:
    """The mean, where the history holds several seeds."""
    if history.empty:
        return pd.Series()
    return history.groupby("epoch")[column].mean() * EPOCH_MEASURES[measure][1]


def by_epoch(
    history: pd.DataFrame, measure: str, epochs: int, teacher_accuracy: float
) -> go.Figure:
    traces = [line("student", _per_epoch(history, measure, measure), STUDENT, "diamond")]
    if measure == "accuracy":
        teacher = pd.Series(100 * teacher_accuracy, [0, epochs])
        traces += [
            line("control", _per_epoch(history, "control_accuracy", measure), NEUTRAL, "circle"),
            line("teacher", teacher, TEACHER, None, "dash"),
        ]
    return figure(
        traces, _epoch_axis(epochs), axis(EPOCH_MEASURES[measure][0]), 270, showlegend=True
    )


def by_step(steps: pd.DataFrame, measure: str, hints: list[str], epochs: int) -> go.Figure:
    """Steps are averaged in runs, so that a long run is no heavier to draw than a short one."""
    title, columns = STEP_MEASURES[measure]
    traces = []
    if not steps.empty:
        smooth = (
            steps.groupby(steps["epoch"] * MOST_POINTS // epochs)
            .mean(numeric_only=True)
            .set_index("epoch")
        )
        others = cycle(OTHERS[1:])
        for column in columns or ("task", "soft", *hints):
            if column in smooth:
                colour = LOSS_COLOURS.get(column.removesuffix("_weight")) or next(others)
                traces.append(
                    line(
                        column if column in hints else column.replace("_", " "),
                        smooth[column],
                        colour,
                        None,
                    )
                )
    is_log = measure in ("losses", "gradient_norm")
    scale = (
        log_scale(y for trace in traces for y in trace["y"]) if is_log else {"rangemode": "tozero"}
    )
    return figure(traces, _epoch_axis(epochs), axis(title, **scale), 270, showlegend=True)


def compared(histories: Mapping[str, pd.DataFrame], measure: str) -> go.Figure:
    """A line for each recipe; with accuracy, a dotted one for each control that differs."""
    traces: list[Trace] = []
    controls: list[pd.Series] = []
    for (name, history), colour, symbol in zip(
        histories.items(), cycle(RUN_COLOURS), cycle(SYMBOLS), strict=False
    ):
        traces.append(line(name, _per_epoch(history, measure, measure), colour, symbol))
        control = _per_epoch(history, "control_accuracy", measure)
        if measure == "accuracy" and not any(control.equals(other) for other in controls):
            dotted = line(f"control of {name}", control, NEUTRAL, None, "dot")
            traces.append(
                dotted | {"name": "control", "showlegend": not controls, "legendrank": 2000}
            )
            controls.append(control)
    epochs = max((x for trace in traces for x in trace["x"]), default=1) or 1
    return figure(
        traces, _epoch_axis(epochs), axis(EPOCH_MEASURES[measure][0]), 320, showlegend=True
    )
