"""Every figure in a report is a named fact, which `verify` reads back from the visible page."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import plotly.graph_objects as go
from markupsafe import Markup

from workbench.figures.cards import decimal, percent, points
from workbench.report.privacy import without_paths

SHARE_SLACK, NUMBER_SLACK, BOUND_SLACK = 0.002, 0.02, 3
"""Across machines a share may move by that or by one image, a number by that much (of itself, if
it is above 1), and the ends of an interval by so many times as much."""
MOST_CHART_SLACK = 10.0

WORDING: dict[str, Callable[[float], str]] = {
    "share": percent,
    "points": points,
    "number": decimal,
    "count": lambda value: f"{value:,.0f}",
}


@dataclass(frozen=True)
class Fact:
    name: str
    kind: str
    """One of WORDING, "text" or "chart"."""
    value: str
    slack: float = 0.0

    @property
    def text(self) -> str:
        if self.kind in WORDING:
            return WORDING[self.kind](float(self.value))
        return "" if self.kind == "chart" else self.value

    def allows(self, other: "Fact", slack: float) -> bool:
        if self.kind != other.kind or self.kind == "text":
            return (self.kind, self.value) == (other.kind, other.value)
        ours, theirs = self._numbers(), other._numbers()
        return len(ours) == len(theirs) and np.allclose(ours, theirs, 0, slack + 1e-6, True)

    def _numbers(self) -> np.ndarray:
        if self.kind != "chart":
            return np.array([float(self.value)])
        traces = json.loads(self.value)["data"]
        return np.array([one for trace in traces for axis in "xy" for one in trace[axis]], float)


class Facts:
    """The templates call it, and it keeps what they showed."""

    def __init__(self) -> None:
        self.shown: dict[str, list[Fact]] = {}

    def __call__(
        self, name: str, value: Any, kind: str = "text", images: float = 0, is_bound: bool = False
    ) -> Markup:
        """`images` is how many the figure rests on. A count without them is exact."""
        if kind == "text":
            return self._marked(name, kind, without_paths(str(value)), 0)
        one_image = 1 / images if images > 0 else 0.0
        slack = {
            "number": NUMBER_SLACK * max(1, abs(value)),
            "count": float(images > 0) * max(1, SHARE_SLACK * images),
        }.get(kind, max(SHARE_SLACK, one_image))
        return self._marked(
            name, kind, repr(float(value)), slack * (BOUND_SLACK if is_bound else 1)
        )

    def chart(self, name: str, figure: go.Figure, images: float) -> Markup:
        """Of percentages, each resting on at least so many images."""
        slack = min(MOST_CHART_SLACK, 100 * max(SHARE_SLACK, 1 / max(1, images)) * BOUND_SLACK)
        return self._marked(name, "chart", figure.to_json(validate=False), slack)

    def _marked(self, name: str, kind: str, value: str, slack: float) -> Markup:
        fact = Fact(without_paths(name), kind, value, slack)
        self.shown.setdefault(fact.name, []).append(fact)
        mark = Markup(
            '<data data-name="{0.name}" data-kind="{0.kind}" value="{0.value}">{0.text}</data>'
        )
        return mark.format(fact)
