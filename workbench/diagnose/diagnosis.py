"""The findings together, for reading in a notebook or a terminal, or by a program."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from workbench.diagnose.checks import CAUSES
from workbench.diagnose.finding import Finding
from workbench.diagnose.measures import measures
from workbench.distill.suggestion import suggested_temperature
from workbench.measure import scores
from workbench.measure.evidence import Evidence

FORMAT_VERSION = 1
PRINTED_ROWS = 14


@dataclass(frozen=True, repr=False)
class Diagnosis:
    _evidence: Evidence
    teacher: str
    findings: list[Finding]
    """The most important first. Empty for a healthy pair."""
    unchecked: dict[str, str]
    """Each cause that could not be checked, with what that needs."""
    pending: tuple[str, ...] = ()
    """The causes still to be checked."""

    @property
    def suggested_temperature(self) -> float:
        return suggested_temperature(self._evidence, self.teacher)

    @property
    def notes(self) -> dict[str, list[str]]:
        return scores.notes(self._evidence)

    @property
    def skipped(self) -> dict[str, str]:
        return self._evidence.data.skipped

    @property
    def measures(self) -> dict[str, pd.DataFrame]:
        """The dashboard's tables."""
        return self._measured[0]

    @property
    def unavailable(self) -> dict[str, str]:
        """Measures that these models or data don't allow, with the reason."""
        return self._measured[1]

    @cached_property
    def _measured(self) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
        return measures(self._evidence, self.teacher)

    @property
    def all_clear(self) -> str:
        """What to say when there are no findings."""
        if len(self.unchecked) == len(CAUSES):
            return "No check could be made."
        return "Nothing found so far." if self.pending else "Nothing found."

    @property
    def lacks(self) -> dict[str, list[str]]:
        """`unchecked`, grouped by what is needed."""
        grouped: dict[str, list[str]] = {}
        for cause, needs in self.unchecked.items():
            grouped.setdefault(needs, []).append(cause)
        return grouped

    def to_json(self) -> str:
        """Each table as {row: {column: value}}, with null for what is undefined."""
        content = {
            "format_version": FORMAT_VERSION,
            "teacher": self.teacher,
            "findings": [_as_dict(finding) for finding in self.findings],
            "unchecked": self.unchecked,
            "suggested_temperature": self.suggested_temperature,
            "measures": {name: _rows(table) for name, table in self.measures.items()},
            "unavailable": self.unavailable,
            "notes": self.notes,
            "skipped": self.skipped,
        }
        return json.dumps(content, indent=2, allow_nan=False)

    def printed_measures(self) -> str:
        parts = [f"Suggested temperature: {self.suggested_temperature:.1f}."]
        for name, table in self.measures.items():
            text = table.to_string(
                max_rows=PRINTED_ROWS,
                max_cols=PRINTED_ROWS,
                float_format="{:.3g}".format,
                na_rep="-",
            )
            parts.append(f"{name.replace('_', ' ').capitalize()}\n{text}")
        parts += [
            f"No {name.replace('_', ' ')}: {reason}" for name, reason in self.unavailable.items()
        ]
        return "\n\n".join(parts)

    def __repr__(self) -> str:
        theirs, ours = (self._evidence.correct(name).mean() for name in (self.teacher, "student"))
        found = [f"{place}. {one!r}" for place, one in enumerate(self.findings, 1)]
        asides = [
            f"Not checked: {', '.join(some)}. Needs {why}." for why, some in self.lacks.items()
        ]
        asides += [f"Skipped {path}: {reason}" for path, reason in self.skipped.items()]
        notes = [f"{subject}: {' '.join(lines)}" for subject, lines in self.notes.items() if lines]
        parts = [
            f"The teacher {self.teacher!r} scores {theirs:.1%}, and the student {ours:.1%}.",
            *(found or [self.all_clear]),
            "\n".join(asides),
            "\n".join(notes),
        ]
        return "\n\n".join(filter(None, parts))


def _rows(table: pd.DataFrame) -> dict[Any, Any]:
    return table.astype(object).where(table.notna(), None).to_dict("index")


def _as_dict(finding: Finding) -> dict[str, Any]:
    plain = ("cause", "severity", "summary", "explains", "remedy", "needs", "rival", "symptom_of")
    tested = finding.tested
    return {name: getattr(finding, name) for name in plain} | {
        "cost": finding.cost and asdict(finding.cost),
        "evidence": {
            "figures": _rows(finding.evidence.figures),
            "images": finding.evidence.images.to_dict("records"),
        },
        "tested": tested and {"verdict": tested.verdict, "summary": tested.summary},
    }
