"""The figures of the Deploy tab."""

from typing import TYPE_CHECKING

import plotly.graph_objects as go

from workbench.distill.tradeoff import devices_in
from workbench.errors import unknown
from workbench.export.hardware import Hardware
from workbench.figures import deployment
from workbench.figures.cards import Card, card
from workbench.measure.evidence import Evidence
from workbench.names import STUDENT

if TYPE_CHECKING:
    from workbench.study import Study


class DeploymentPlots:
    _study: "Study"
    _evidence: Evidence

    def deployment(self, teacher: str | None = None, threads: int = 1) -> Card:
        name = self._evidence.teacher(teacher)
        return card("costs", table=self._study.deployment([name, STUDENT], threads), teacher=name)

    def tradeoff(self, device: str | None = None, threads: int = 1) -> go.Figure:
        """With this machine's latencies, or those noted for `device`."""
        table = self._study.tradeoff(threads)
        if device is None:
            return deployment.tradeoff(table, "median_ms", "this machine")
        if device not in (columns := devices_in(table)):
            raise unknown("latency noted for", device, columns)
        return deployment.tradeoff(table, columns[device], device)

    def quantised(self, threads: int = 1) -> Card:
        return card("quantised", table=self._study.quantised(threads))

    def hardware_breaches(self, profile: Hardware | None = None) -> Card:
        return card("breaches", table=self._study.hardware_breaches(profile))
