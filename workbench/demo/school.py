"""From a planted set-up to a study, with networks that were trained beforehand."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import reduce
from pathlib import Path

import torch

from workbench.data.samples import Data
from workbench.demo import networks, scenes
from workbench.demo.plants import PLANTS, Schooling, Setup
from workbench.errors import WorkbenchError
from workbench.files import PathLike, digest
from workbench.models.loading import load_model
from workbench.models.model import Model
from workbench.study import Study


@dataclass
class School:
    """Opens the networks in `folder`. The clinic's subclass trains those that are not there."""

    data: Data
    folder: Path
    seed: int = 0

    def untrained(self, schooling: Schooling) -> Model:
        is_teacher = schooling.role == "teacher"
        return load_model(
            networks.resnet() if is_teacher else networks.student(1.5 * schooling.width),
            classes=scenes.CLASSES,
            size=scenes.SIZE,
            mean=scenes.MEAN,
            std=scenes.STD,
        )

    def train(self, file: Path, schooling: Schooling, data: Data, teacher: Model | None) -> None:
        raise WorkbenchError(f"The demo's {file.name!r} is missing; install the workbench again.")

    def distill(self, file: Path, study: Study, setup: Setup) -> None:
        """Writes the student to `file`, and its history beside it."""
        self.train(file, setup.student, setup.data, None)

    def history(self, file: Path) -> Path:
        return file.with_suffix(".csv")

    def study(
        self, faults: Sequence[str], strong: bool = True, variety: int = 0, runs: PathLike = "runs"
    ) -> Study:
        setup = Setup(self.data, Schooling(seed=self.seed), (Schooling("teacher", self.seed),))
        for fault in faults:
            setup = PLANTS[fault](setup, strong, variety)
        teachers = [self.schooled(one, self.data) for one in setup.teachers]
        source = setup.teachers[0] if setup.student.by_teacher else None
        student = self.schooled(setup.student, setup.data, source)
        teachers[0] = reduce(lambda one, damage: damage(one), setup.teacher_damage, teachers[0])
        named = dict(zip(("teacher", "second teacher"), teachers, strict=False))
        history = None
        if setup.recipe:
            file = self._file(setup.data, setup.student, *setup.teachers, settings=setup.recipe)
            if not file.exists():
                self.distill(file, Study(setup.data, named, student, runs=runs), setup)
            student, history = self.opened(file, setup.student), self.history(file)
        student = reduce(lambda one, damage: damage(one), setup.student_damage, student)
        return Study(setup.data, named, student, runs=runs, history=history)

    def schooled(self, schooling: Schooling, data: Data, source: Schooling | None = None) -> Model:
        file = self._file(data, schooling, *filter(None, [source]))
        if not file.exists():
            teacher = self.schooled(source, self.data) if source else None
            self.train(file, schooling, data, teacher)
        return self.opened(file, schooling)

    def _file(self, data: Data, *schoolings: Schooling, settings: object = None) -> Path:
        """Named by a hash, which gives nothing away."""
        images = [(sample.digest, sample.label) for sample in data.train]
        name = digest(images, [asdict(one) for one in schoolings], settings)[:12]
        return self.folder / f"{name}.safetensors"

    def opened(self, file: Path, schooling: Schooling) -> Model:
        with torch.random.fork_rng(devices=[]):
            network = self.untrained(schooling).network
        return replace(load_model(network, checkpoint=file), notes=())
