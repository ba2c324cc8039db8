"""The `workbench` command. Heavy imports wait until a command needs them."""

import io
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.study import Study
    from workbench.study_file import StudyFile

app = typer.Typer(
    help="See why a student network trails its teacher. Given no study, commands use the demo.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

MODEL = "NAME[=CHECKPOINT]"
Data = Annotated[str | None, typer.Option(metavar="PATH", help="Class folders or a CSV manifest.")]
Teachers = Annotated[
    list[str] | None,
    typer.Option(
        "--teacher", metavar=MODEL, help="A timm name or package.module:factory; repeat for more."
    ),
]
Student = Annotated[str | None, typer.Option(metavar=MODEL, help="The same, for the student.")]
StudyPath = Annotated[
    Path | None, typer.Option("--study", help="A study file, in place of the three above.")
]
Trust = Annotated[
    list[str] | None,
    typer.Option(metavar="MODULE:NAME", help="Code that the study file may import."),
]


def _described(
    data: str | None,
    teachers: list[str] | None,
    student: str | None,
    path: Path | None,
    trust: list[str] | None,
) -> tuple["StudyFile | None", list[str]]:
    """The study that the options describe (None for the demo), and the code it may import."""
    from workbench.study_file import StudyFile, from_arguments

    given = {"--data": data, "--teacher": teachers, "--student": student}
    if not any(given.values()):
        return StudyFile.read(path) if path else None, trust or []
    if path:
        raise WorkbenchError("--study replaces --data, --teacher and --student; give it or them.")
    if not (data and teachers and student):
        missing = " and ".join(option for option, value in given.items() if not value)
        raise WorkbenchError(f"A study needs data, a teacher and a student; add {missing}.")
    study = from_arguments(data, teachers, student)
    return study, study.factories()


def _opened(described: "StudyFile | None", path: Path | None, trusted: list[str]) -> "Study":
    from workbench.demo import demo

    if described is None:
        return demo()
    return described.open(path.resolve().parent if path else Path.cwd(), trusted)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(
    context: typer.Context,
    data: Data = None,
    teachers: Teachers = None,
    student: Student = None,
    study: StudyPath = None,
    trust: Trust = None,
    folder: Annotated[Path, typer.Option(help="Where the notebooks are copied.")] = Path(
        "workbench-notebooks"
    ),
) -> None:
    """Open the workbench in JupyterLab. Other options, such as --port=8900, go to JupyterLab."""
    from workbench import lab as launcher

    described, trusted = _described(data, teachers, student, study, trust)
    folder = folder.expanduser().resolve()
    notebook = launcher.copy_notebooks(folder)
    if described:
        file = (
            study.resolve()
            if study
            else launcher.save_study(folder, Path(data or "").resolve().stem, described.to_toml())
        )
        notebook = launcher.study_notebook(folder, file, trusted)
    launcher.serve(notebook, context.args, Path.cwd() if trusted else None)


@app.command()
def diagnose(
    data: Data = None,
    teachers: Teachers = None,
    student: Student = None,
    study: StudyPath = None,
    trust: Trust = None,
    history: Annotated[
        Path | None, typer.Option(help="The run folder or CSV log of the student's training.")
    ] = None,
    test: Annotated[bool, typer.Option("--test", help="Test the first finding's fix.")] = False,
    measures: Annotated[
        bool, typer.Option("--measures", help="Add the dashboard's tables.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, tables included.")] = False,
) -> None:
    """Say why the student underperforms, with the evidence and a remedy."""
    described, trusted = _described(data, teachers, student, study, trust)
    with redirect_stdout(sys.stderr):  # a model that prints must not break the JSON
        told: set[str] = set()
        for diagnosis in _opened(described, study, trusted).diagnose_stepwise(history=history):
            for cause in {one.cause for one in diagnosis.findings} - told:
                told.add(cause)
                print(f"Found signs of {cause}.")
        if test and diagnosis.findings:
            diagnosis.findings[0].test()
        text = diagnosis.to_json() if as_json else repr(diagnosis)
        if measures and not as_json:
            text += f"\n\n{diagnosis.printed_measures()}"
    print(text)


@app.command()
def distill(
    recipe: Annotated[Path, typer.Argument(metavar="RECIPE.toml")],
    data: Data = None,
    teachers: Teachers = None,
    student: Student = None,
    study: StudyPath = None,
    trust: Trust = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with this recipe's latest unfinished run.")
    ] = False,
    runs: Annotated[Path, typer.Option(help="Where runs are saved.")] = Path("runs"),
    modules: Annotated[
        list[str] | None,
        typer.Option("--import", metavar="MODULE", help="A module that registers losses or hints."),
    ] = None,
) -> None:
    """Train a recipe beside its control. Under torchrun, the processes share the work."""
    from workbench.distill import launching, team
    from workbench.distill.recipe import Recipe
    from workbench.study_file import imported

    for module in modules or ():
        imported(module, Path.cwd(), [module])
    chosen = Recipe.read(recipe)
    described, trusted = _described(data, teachers, student, study, trust)
    opened = _opened(described, study, trusted)
    with team.joined():
        try:
            run = launching.train_here(opened.evidence, chosen, runs.expanduser().resolve(), resume)
        except KeyboardInterrupt:
            raise WorkbenchError(
                "Interrupted; add --resume to go on from the last epoch."
            ) from None
        if team.rank() == 0:
            print(f"{run.wait()!r}\n\nSaved in {run.path}")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")  # a Windows pipe would refuse most class names
    try:
        app()
    except WorkbenchError as error:
        sys.exit(f"Error: {error}")
