"""A study as a TOML file, which can state all that `load_data` and `load_model` can."""

import re
import sys
from collections.abc import Collection
from importlib.machinery import PathFinder
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from workbench.errors import WorkbenchError, first_line, invalid
from workbench.files import PathLike, existing, read_toml
from workbench.names import unique_names

if TYPE_CHECKING:
    from workbench.data.samples import Data
    from workbench.models.model import Model
    from workbench.study import Study

FORMAT_VERSION = 1
FACTORY = re.compile(r"[\w.]+:[\w.]+")


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


def _within(folder: Path, path: str | None) -> Path | None:
    return None if path is None else folder / Path(path.replace("\\", "/")).expanduser()


class DataEntry(_Table):
    """Either `source`, or a source for each of `train`, `val` and `test`."""

    source: str | None = None
    train: str | None = None
    val: str | None = None
    test: str | None = None
    split: str | None = None
    classes: list[str] | None = None
    masks: str | None = None
    unlabelled: str | None = None
    domains: dict[str, str] = {}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.source is None) != bool(self.train or self.val or self.test):
            raise ValueError("give either source, or train and val")
        return self

    def load(self, folder: Path) -> "Data":
        from workbench.data.loading import load_data

        splits = self.model_dump(include={"train", "val", "test"}, exclude_none=True)
        return load_data(
            _within(folder, self.source)
            or {name: _within(folder, path) for name, path in splits.items()},
            split=self.split,
            classes=self.classes,
            masks=_within(folder, self.masks),
            unlabelled=_within(folder, self.unlabelled),
            domains={name: _within(folder, path) for name, path in self.domains.items()},
        )


class ModelEntry(_Table):
    model: str
    """A timm name, `torchvision/NAME`, a saved student, or `package.module:factory`."""
    checkpoint: str | None = None
    weights: str | None = None
    classes: list[str] | None = None
    size: int | tuple[int, int] | None = None
    mean: float | list[float] | None = None
    std: float | list[float] | None = None
    crop_pct: float | None = None
    crop_mode: str | None = None
    interpolation: str | None = None
    channels: str | None = None
    fill: tuple[int, int, int] | None = None
    transform: str | None = None
    """`package.module:name` of the transform."""
    expected_accuracy: float | None = None
    pretrained: bool = True
    fit_head: bool = False
    arguments: dict[str, Any] = {}

    def load(self, folder: Path, trust: Collection[str]) -> "Model":
        from workbench.models.loading import load_model
        from workbench.models.model import Model

        settings = self.model_dump(exclude={"model"})
        settings["checkpoint"] = _within(folder, self.checkpoint)
        settings["transform"] = self.transform and imported(self.transform, folder, trust)
        source: Any = self.model
        if FACTORY.fullmatch(source):
            source = _called(source, imported(source, folder, trust), settings.pop("arguments"))
            if isinstance(source, Model):  # it comes with its preprocessing and classes
                if not self.model_dump(exclude={"model", "arguments"}, exclude_defaults=True):
                    return source
                settings["fit_head"] |= (
                    source.spec.head in ("random", "pretrained") and not self.checkpoint
                )
                known = {
                    "classes": source.classes,
                    "expected_accuracy": source.expected_accuracy,
                } | source.preprocessing.model_dump(include=set(settings) - source.unknown)
                settings |= {key: value for key, value in known.items() if settings[key] is None}
                source = source.network
        elif source.endswith(".safetensors"):
            source = _within(folder, source)
        return load_model(source, **settings)


def imported(name: str, folder: Path, trust: Collection[str]) -> Any:
    if name not in trust:
        raise WorkbenchError(
            f"The study file names the code {name!r}, which is never run on a file's word; if you "
            f"trust it, add --trust {name}, or trust=[{name!r}] in Python."
        )
    sys.path += [place for place in (str(folder), str(Path.cwd())) if place not in sys.path]
    try:
        found = resolve_name(name)
    except Exception as error:  # importing runs the user's code
        raise WorkbenchError(
            f"{name} can't be imported ({first_line(error)}); install it, or work in its folder."
        ) from error
    package = re.split(r"[.:]", name)[0]
    beside, loaded = PathFinder.find_spec(package, [str(folder)]), sys.modules[package].__spec__
    if (
        beside
        and beside.origin
        and loaded
        and not Path(beside.origin).samefile(loaded.origin or ".")
    ):
        raise WorkbenchError(
            f"Another module called {package!r} is loaded in place of the one beside the study "
            "file; rename that one, or restart the kernel."
        )
    return found


def _called(name: str, factory: Any, arguments: dict[str, Any]) -> Any:
    try:
        return factory(**arguments)
    except Exception as error:
        raise WorkbenchError(
            f"Calling {name} failed ({first_line(error)}); name something that builds the model."
        ) from error


class StudyFile(_Table):
    format_version: int = FORMAT_VERSION
    seed: int = 0
    sample_size: int = 512
    data: DataEntry
    teachers: dict[str, ModelEntry] = Field(min_length=1)
    student: ModelEntry

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_toml(path, FORMAT_VERSION))
        except ValidationError as error:
            raise invalid(repr(path.name), error) from None

    def factories(self) -> list[str]:
        """The code that it names; trusted where the user has just typed it."""
        return [
            entry.model
            for entry in (*self.teachers.values(), self.student)
            if FACTORY.fullmatch(entry.model)
        ]

    def to_toml(self) -> str:
        return tomli_w.dumps(
            {"format_version": FORMAT_VERSION} | self.model_dump(exclude_defaults=True)
        )

    def open(self, folder: Path, trust: Collection[str] = (), runs: PathLike = "runs") -> "Study":
        """Relative paths start from `folder`."""
        from workbench.study import Study

        data = self.data.load(folder)
        teachers = {name: entry.load(folder, trust) for name, entry in self.teachers.items()}
        return Study(
            data,
            teachers,
            self.student.load(folder, trust),
            seed=self.seed,
            sample_size=self.sample_size,
            runs=runs,
        )


def load_study(path: PathLike, *, trust: Collection[str] = (), runs: PathLike = "runs") -> "Study":
    """Open a study file. `trust` lists the `package.module:name` entries that it may import."""
    file = Path(path).expanduser().resolve()
    return StudyFile.read(file).open(
        file.parent, [trust] if isinstance(trust, str) else trust, runs
    )


def from_arguments(data: str, teachers: list[str], student: str) -> StudyFile:
    """From the command line's `NAME[=CHECKPOINT]`, with every path made absolute."""

    def absolute(path: str) -> str:
        return existing(path).as_posix()

    def entry(argument: str) -> ModelEntry:
        model, _, checkpoint = argument.partition("=")
        model = absolute(model) if model.endswith(".safetensors") else model
        return ModelEntry(model=model, checkpoint=absolute(checkpoint) if checkpoint else None)

    entries = [entry(argument) for argument in teachers]
    names = unique_names(
        Path(one.model).stem if one.model.endswith(".safetensors") else one.model for one in entries
    )
    return StudyFile(
        data=DataEntry(source=absolute(data)),
        teachers=dict(zip(names, entries, strict=True)),
        student=entry(student),
    )
