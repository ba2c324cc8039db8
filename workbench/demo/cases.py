"""The prebuilt cases, by cause or by number."""

from numbers import Integral

from workbench.demo.bundle import demo_data
from workbench.demo.plants import PLANTS
from workbench.demo.school import School
from workbench.errors import WorkbenchError, unknown
from workbench.files import PathLike, bundled, digest
from workbench.study import Study

NUMBERED = sorted(PLANTS, key=digest)
"""Case 1 is the first."""
SETTINGS = {"domain-shift": (True, 1), "weak-teacher": (False, 1), "healthy": (False, 0)}
"""Whether the fault is strong, and its variety, where the usual ones would teach less."""


def cause_of(case: str | int) -> str:
    if isinstance(case, Integral):
        if not 1 <= int(case) <= len(NUMBERED):
            raise WorkbenchError(f"There is no case {case}; choose from 1 to {len(NUMBERED)}.")
        case = NUMBERED[int(case) - 1]
    if not isinstance(case, str) or case not in PLANTS:
        raise unknown("case", case, PLANTS)
    return case


def open_case(case: str | int, runs: PathLike, school: School | None = None) -> Study:
    cause = cause_of(case)
    school = school or School(demo_data(honest=True), bundled("assets") / "cases")
    return school.study([cause], *SETTINGS.get(cause, (True, 0)), runs=runs)
