"""The bundled study: composed scenes, three honest teachers, and a student that took a shortcut."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.files import PathLike
    from workbench.study import Study


def demo(runs: "PathLike" = "runs", case: str | int | None = None) -> "Study":
    """The demo study. It needs no network.

    Args:
        case: another study on the same scenes, with one planted fault: a cause such as
            "label-noise", "healthy", or a number from 1 to 21 that gives nothing away.
    """
    from workbench.demo.bundle import demo_data, demo_model
    from workbench.demo.cases import open_case
    from workbench.demo.networks import TEACHERS, student
    from workbench.study import Study

    if case is not None:
        return open_case(case, runs)
    teachers = {name: demo_model(name, build) for name, build in TEACHERS.items()}
    return Study(demo_data(), teachers, demo_model("student", student), runs=runs)
