"""The clinic's results as a page of the manual."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from benchmarks.clinic.cases import CAUSES, Case
from workbench.demo.plants import HEALTHY

NOTHING = "nothing"


@dataclass(frozen=True)
class Result:
    case: Case
    found: list[str]
    is_serious: bool
    teacher: float
    student: float

    @property
    def kind(self) -> str:
        faults = self.case.faults
        return "two" if len(faults) == 2 else HEALTHY if HEALTHY in faults else "one"

    @property
    def first(self) -> str:
        return self.found[0] if self.found else NOTHING

    def within(self, places: int) -> bool:
        return set(self.case.faults) <= set(self.found[:places])

    @property
    def is_miss(self) -> bool:
        if self.kind == HEALTHY:
            return bool(self.found)
        return not self.within(3 if self.kind == "two" else 1)


SCORES: list[tuple[str, str, Callable[[Result], bool], str]] = [
    ("the planted cause is first", "one", lambda one: one.within(1), "80% or more"),
    ("it is in the first three", "one", lambda one: one.within(3), "95% or more"),
    ("two faults, both in the first three", "two", lambda one: one.within(3), "70% or more"),
    ("healthy, with a serious finding", HEALTHY, lambda one: one.is_serious, "10% or less"),
    ("healthy, with any finding", HEALTHY, lambda one: bool(one.found), ""),
]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _share(hits: list[bool]) -> str:
    return f"{sum(hits)} of {len(hits)} ({sum(hits) / len(hits):.0%})" if hits else ""


def page(results: Sequence[Result]) -> str:
    scenes = [one for one in results if one.case.school.startswith("scenes")]
    groups = (scenes, [one for one in results if one not in scenes], results)
    scores = [
        [name, *(_share([hit(one) for one in group if one.kind == kind]) for group in groups), goal]
        for name, kind, hit, goal in SCORES
    ]
    confusion = []
    for cause in (*CAUSES, HEALTHY):
        firsts = Counter(one.first for one in results if one.case.faults == (cause,))
        cases, right = firsts.total(), firsts.pop(NOTHING if cause == HEALTHY else cause, 0)
        others = ", ".join(f"{name} {count}" for name, count in firsts.most_common())
        confusion.append([f"`{cause}`", str(cases), str(right), others])
    misses = [
        [
            " + ".join(one.case.faults)
            + ("" if one.kind != "one" else ", strong" if one.case.strong else ", mild"),
            one.case.school,
            f"{one.teacher:.0%}, {one.student:.0%}",
            ", ".join(one.found) or NOTHING,
        ]
        for one in results
        if one.is_miss
    ]
    parts = [
        "# The clinic's results",
        "Written by `python -m benchmarks.clinic FOLDER --page docs/clinic.md`. "
        "[Benchmarks](benchmarks.md#the-clinic) has the method.",
        _table(["", "scenes", "photos", "all", "goal"], scores),
        "## Confusion",
        _table(["planted", "cases", "rightly first", "first instead"], confusion),
        "## Every miss",
        _table(["planted", "where", "teacher's and student's accuracy", "found, in order"], misses),
    ]
    return "\n\n".join(parts) + "\n"
