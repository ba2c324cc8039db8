"""The bundled study: composed scenes, three honest teachers, and a student that took a shortcut."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.files import PathLike
    from workbench.study import Study


def demo(runs: "PathLike" = "runs") -> "Study":
    """The demo study. It needs no network."""
    from workbench.demo.bundle import demo_data, demo_model
    from workbench.demo.networks import TEACHERS, student
    from workbench.study import Study

    teachers = {name: demo_model(name, build) for name, build in TEACHERS.items()}
    return Study(demo_data(), teachers, demo_model("student", student), runs=runs)
