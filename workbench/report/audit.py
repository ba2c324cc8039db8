"""All that a report says of a teacher and a student, measured when a template asks for it."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from workbench.data.pins import key_of, rows_of
from workbench.data.samples import Picture, Sample
from workbench.diagnose.diagnosis import Diagnosis
from workbench.diagnose.log import run_that_made
from workbench.distill.run import Run
from workbench.errors import WorkbenchError
from workbench.figures import overview, teachers
from workbench.measure import heatmaps
from workbench.measure.evidence import Evidence
from workbench.measure.teachers import reliability
from workbench.names import STUDENT
from workbench.plots.findings import exhibits
from workbench.progress import track
from workbench.report import cases, limits, page, plain_words, provenance, scores
from workbench.report.brief import Brief, Chosen
from workbench.report.cases import Case
from workbench.report.facts import Facts
from workbench.report.privacy import data_name
from workbench.report.scores import ROLES

if TYPE_CHECKING:
    from workbench.study import Study


@dataclass
class Audit:
    study: "Study"
    teacher: str
    brief: Brief
    exported: Path | None = None
    picture: Picture | None = None
    """That of a single decision, if it was handed in."""

    def rendered(self) -> tuple[str, Facts]:
        return page.rendered(
            f"{self.brief.kind}.html",
            self.brief,
            charts=self.brief.kind == "audit",
            audit=self,
            name=data_name(self.study.data.name),
            written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
            exhibits=exhibits,
            words=plain_words,
            provenance=provenance,
            LIMITS=limits.LIMITS,
            KINDS=cases.KINDS,
        )

    # Scores

    @cached_property
    def pair(self) -> Evidence:
        """The two models on the audited images: the test split, if there is one."""
        evidence = self.study.evidence
        models = {name: evidence.model(name) for name in (self.teacher, STUDENT)}
        return evidence.but(models, evidence.data.test)

    @property
    def split(self) -> str:
        return "test" if self.study.data.test else "validation"

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        answers, domains = scores.answers(self.pair), self.study.data.domains.items()
        tables = {
            "overall": scores.whole({self.split: answers}),
            "domains": scores.whole({k: scores.answers(self.pair, part) for k, part in domains}),
            "classes": scores.by(answers, "label"),
            "groups": scores.by(answers, "group"),
            "disagreements": scores.disagreements(answers),
            "heatmaps": scores.likeness(self.pair) if self.has_maps else pd.DataFrame(),
            "images": answers,
            "skipped": pd.DataFrame(self.study.skipped.items(), columns=["path", "reason"]),
        }
        return tables | {"limits": limits.judged(self.brief.limits, tables)}

    @property
    def verdict(self) -> str:
        if not self.brief.limits:
            return "no limits set"
        return "pass" if self.tables["limits"]["passes"].all() else "fail"

    def worst(self, table: str, count: int = 3) -> pd.DataFrame:
        """Where the student trails the teacher most, beyond chance."""
        rows = self.tables[table]
        return rows if rows.empty else rows[rows["gap_low"] > 0].nlargest(count, "gap")

    def class_chart(self) -> go.Figure:
        table = self.tables["classes"].sort_values("gap", ascending=False, kind="stable")
        return overview.class_gap(table).update_layout(
            height=max(270, 90 + 17 * min(overview.MOST_CLASSES, len(table)))
        )

    def calibration_chart(self) -> go.Figure:
        table = reliability(self.pair).replace({"model": {self.teacher: "teacher"}})
        return teachers.reliability(table, "teacher").update_layout(height=270)

    # Heatmaps

    @cached_property
    def has_maps(self) -> bool:
        with suppress(WorkbenchError):
            return all(self.pair.layer(name, None) for name in self.pair.models)
        return False

    @cached_property
    def checks(self) -> pd.DataFrame:
        """On validation, as in the Heatmaps tab."""
        if not self.has_maps:
            return pd.DataFrame()
        return self.study.heatmap_checks([self.teacher, STUDENT]).set_axis(ROLES)

    @cached_property
    def kinds(self) -> np.ndarray:
        likeness = np.ones(len(self.pair.samples))
        if self.has_maps:
            likeness = heatmaps.agreement(self.pair, self.teacher)["spearman"].to_numpy()
        return cases.kinds_of(self.tables["images"], likeness)

    def drawn_cases(self) -> list[tuple[int, Case]]:
        """Each with its kind."""
        rows = cases.drawn(self.kinds, self.pair.order, self.brief.cases)
        samples = self.pair.samples
        return [(self.kinds[row], self._case(samples[row])) for row in track(rows, "Drawing cases")]

    def chosen_cases(self) -> list[tuple[Chosen, Case]]:
        chosen, samples = self.brief.chosen, self.study.data.val
        if self.picture is not None:
            return [(one, self._explained(self.picture, one.name, one.key, None)) for one in chosen]
        rows = rows_of(samples, {one.key: one.name for one in chosen})
        return [(one, self._case(samples[rows[one.key]])) for one in chosen if one.key in rows]

    def _case(self, sample: Sample) -> Case:
        return self._explained(
            self.pair.pictures(sample), sample.name, key_of(sample), sample.label
        )

    def _explained(self, picture: Picture, name: str, key: str, label: str | None) -> Case:
        return cases.explained(
            self.pair, picture, name, key, label, self.brief.photos, self.has_maps
        )

    def record_when_saying(self, answer: str) -> tuple[int, int]:
        """How often the student gave that answer, and how often rightly."""
        table = scores.answers(self.pair).query("student == @answer")
        return len(table), int((table["label"] == answer).sum())

    # Findings, runs and provenance

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return self.study.diagnose(self.teacher)

    @cached_property
    def runs(self) -> list[Run]:
        return [run for run in self.study.stored_runs() if run.path.name in self.brief.runs]

    @cached_property
    def maker(self) -> Run | None:
        return run_that_made(self.study.evidence, self.study.runs)

    @cached_property
    def models(self) -> dict[str, dict[str, Any]]:
        names = zip(ROLES, self.pair.models, strict=True)
        return {role: provenance.model_record(self.pair, name) for role, name in names}

    @cached_property
    def shipped(self) -> provenance.Shipped | None:
        return provenance.shipped(self.pair, self.exported) if self.exported else None
