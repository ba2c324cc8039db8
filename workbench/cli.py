"""The `workbench` command. Heavy imports wait until a command needs them."""

import io
import sys
from collections.abc import Callable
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
Runs = Annotated[Path, typer.Option(help="Where runs and pins are kept.")]
History = Annotated[
    Path | None, typer.Option(help="The run folder or CSV log of the student's training.")
]
OfRun = Annotated[
    Path | None, typer.Option("--run", help="Take this run's student in place of the study's.")
]
Exported = Annotated[
    Path | None, typer.Option(metavar="FILE.onnx", help="The exported student, to check it too.")
]
Picture = Annotated[
    Path | None, typer.Option("--image", help="The picture of a form for one decision.")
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


def _opened(
    described: "StudyFile | None",
    path: Path | None,
    trusted: list[str],
    runs: Path = Path("runs"),
    history: Path | None = None,
) -> "Study":
    from workbench.demo import demo
    from workbench.diagnose.examination import located

    folder = path.resolve().parent if path else Path.cwd()
    study = described.open(folder, trusted, runs) if described else demo(runs)
    study.history = located(history)
    return study


def _measured(open_study: Callable[[], "Study"]) -> "Study":
    """Under torchrun, the processes share the measuring pass, and then all but the first end."""
    from workbench.measure import team

    with team.joined():
        study = open_study()
        if team.size() > 1:
            study.evidence.surveys(*study.evidence.models)
        if team.rank():
            raise typer.Exit
    return study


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
    history: History = None,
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
        opened = _measured(lambda: _opened(described, study, trusted, history=history))
        for diagnosis in opened.diagnose_stepwise():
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
    runs: Runs = Path("runs"),
    modules: Annotated[
        list[str] | None,
        typer.Option("--import", metavar="MODULE", help="A module that registers losses or hints."),
    ] = None,
) -> None:
    """Train a recipe beside its control. Under torchrun, the processes share the work."""
    from workbench.distill import launching
    from workbench.distill.recipe import Recipe
    from workbench.measure import team
    from workbench.study_file import imported

    for module in modules or ():
        imported(module, Path.cwd(), [module])
    chosen = Recipe.read(recipe)
    described, trusted = _described(data, teachers, student, study, trust)
    with team.joined():
        opened = _opened(described, study, trusted)
        try:
            run = launching.train_here(opened.evidence, chosen, runs.expanduser().resolve(), resume)
        except KeyboardInterrupt:
            raise WorkbenchError(
                "Interrupted; add --resume to go on from the last epoch."
            ) from None
        if team.rank() == 0:
            print(f"{run.wait()!r}\n\nSaved in {run.path}")


def _of_run(study: "Study", run: Path | None) -> "Study":
    if run is None:
        return study
    other = study.with_student(study.load_run(run).student)
    other.history = study.history
    return other


@app.command()
def report(
    out: Annotated[Path, typer.Argument(metavar="OUT.html")],
    data: Data = None,
    teachers: Teachers = None,
    student: Student = None,
    study: StudyPath = None,
    trust: Trust = None,
    run: OfRun = None,
    limits: Annotated[
        list[str] | None,
        typer.Option("--limit", metavar="NAME=VALUE", help="Such as min_accuracy=0.9; repeat."),
    ] = None,
    title: str | None = None,
    photos: Annotated[bool, typer.Option(help="Without them, heatmaps stand alone.")] = True,
    cases: Annotated[int, typer.Option(help="How many the seeded rule draws.")] = 12,
    tables: Annotated[Path | None, typer.Option(help="A folder for the tables as CSV.")] = None,
    exported: Exported = None,
    image: Picture = None,
    history: History = None,
    runs: Runs = Path("runs"),
) -> None:
    """Write the audit report, or with --image a one-page form for that decision."""
    from workbench.report import limits as acceptance

    bounds = acceptance.checked(dict(one.partition("=")[::2] for one in limits or ()))
    if image and (bounds or tables or exported):
        raise WorkbenchError("A form for one --image has no --limit, --tables or --exported.")
    described, trusted = _described(data, teachers, student, study, trust)
    opened = _measured(lambda: _of_run(_opened(described, study, trusted, runs, history), run))
    if image:
        written = opened.decision_form(out, image, title=title, photos=photos)
    else:
        written = opened.report(
            out, limits=bounds, title=title, photos=photos, cases=cases, exported=exported
        )
    if tables:
        written.save_tables(tables)
    print(written)


@app.command()
def verify(
    report: Annotated[Path, typer.Argument(metavar="REPORT.html")],
    data: Data = None,
    teachers: Teachers = None,
    student: Student = None,
    study: StudyPath = None,
    trust: Trust = None,
    run: OfRun = None,
    exported: Exported = None,
    image: Picture = None,
    history: History = None,
    runs: Runs = Path("runs"),
) -> None:
    """Work out a report again without the cache, and name whatever differs or was edited."""
    from workbench.files import without_cache
    from workbench.report import page, verification

    written = page.read(report)
    described, trusted = _described(data, teachers, student, study, trust)
    if described and not study:  # only a study file states these
        described.seed, described.sample_size = written.brief.seed, written.brief.sample_size
    with without_cache():
        opened = _of_run(_opened(described, study, trusted, runs, history), run)
        result = verification.verify(opened, written, exported, image)
    print(result)
    raise typer.Exit(0 if result.ok else 1)


@app.command()
def export(
    run: Annotated[Path, typer.Argument(metavar="RUN")],
    out: Annotated[Path, typer.Argument(metavar="OUT.onnx")],
    data: Data = None,
    teachers: Teachers = None,
    student: Student = None,
    study: StudyPath = None,
    trust: Trust = None,
    int8: Annotated[bool, typer.Option("--int8", help="Quantise the ONNX file.")] = False,
    runs: Runs = Path("runs"),
) -> None:
    """Write a run's student as ONNX and safetensors, and check it on the run's images.

    For a timm or torchvision student, --data is all that it needs.
    """
    from workbench.distill.run import load_run, located

    stored = load_run(located(run, runs))
    if data and not (teachers or student or study):
        print(stored.export(out, data, int8))
        return
    described, trusted = _described(data, teachers, student, study, trust)
    opened = _opened(described, study, trusted, runs)
    if described is None and (name := stored.folder.record().data) != opened.data.name:
        raise WorkbenchError(f"The export is checked on real images; give --data for {name!r}.")
    print(opened.load_run(stored.path).export(out, int8=int8))


@app.command()
def doctor() -> None:
    """Check this installation, and say what to fix."""
    from workbench.doctor import examine

    faults = 0
    for result in examine():
        print(result, flush=True)
        faults += not result.is_fine
    print(f"\n{faults} to fix." if faults else "\nAll is well. Start with: workbench lab")
    raise typer.Exit(1 if faults else 0)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")  # a Windows pipe would refuse most class names
    try:
        app()
    except WorkbenchError as error:
        sys.exit(f"Error: {error}")
