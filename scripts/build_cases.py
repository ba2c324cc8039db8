"""Rebuild `assets/cases/`, from a clinic's folder, training whatever that lacks.

python -m scripts.build_cases FOLDER
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

import typer

from benchmarks.clinic.schools import school
from workbench.demo.cases import NUMBERED, open_case
from workbench.demo.plants import Schooling
from workbench.demo.school import School
from workbench.models.model import Model

CASES = Path(__file__).parents[1] / "assets" / "cases"


@dataclass
class Copier(School):
    """Keeps the files that the cases open."""

    def opened(self, file: Path, schooling: Schooling) -> Model:
        for one in (file, self.history(file)):
            if one.exists():
                shutil.copy(one, CASES)
        return super().opened(file, schooling)


def main(folder: Path) -> None:
    trainer = school("scenes", folder)
    shutil.rmtree(CASES, ignore_errors=True)
    CASES.mkdir()
    for case in NUMBERED:
        open_case(case, folder / "runs", trainer)
        open_case(case, folder / "runs", Copier(trainer.data, trainer.folder))


if __name__ == "__main__":
    typer.run(main)
