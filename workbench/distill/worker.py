"""Runs train in one reusable process, so that they can't disturb the kernel, nor it them."""

import os
import signal
import sys
import traceback
from concurrent.futures import Future
from importlib import import_module
from pathlib import Path
from typing import Any

import cloudpickle
from loky import get_reusable_executor
from loky.process_executor import TerminatedWorkerError

from workbench.data.views import batch_order
from workbench.distill.folder import Record, RunFolder
from workbench.distill.objective import Objective
from workbench.distill.recipe import Recipe
from workbench.distill.run import Run
from workbench.distill.suggestion import completed
from workbench.distill.training import Job, Training
from workbench.errors import WorkbenchError, first_line
from workbench.measure.evidence import Evidence
from workbench.names import STUDENT

IDLE_SECONDS = 600


def _executor() -> Any:
    # Interrupting a cell signals every process of the kernel; only Stop should end a run.
    ignore_interrupts = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    return get_reusable_executor(max_workers=1, timeout=IDLE_SECONDS, **ignore_interrupts)


def warm_up() -> None:
    """Start the process and its imports while the user is still choosing a recipe."""
    _executor().submit(_import_optimisers)


def _import_optimisers() -> None:
    import_module("torch._dynamo")  # the first optimiser would, and it takes seconds


def start(evidence: Evidence, recipe: Recipe, runs: Path) -> Run:
    data, recipe = evidence.data, completed(evidence, recipe)
    if len(data.train) < 2:
        raise WorkbenchError(
            "The study has no training images; name them, as in "
            'wb.load_data({"train": "train/", "val": "held_out/"}).'
        )
    names = {"teacher": evidence.teacher(recipe.teacher), "student": STUDENT}
    teacher, student = (evidence.model(name) for name in names.values())
    with evidence.lock:
        Objective(
            recipe, teacher, student
        )  # a mistyped layer is refused before anything is written
        logits = [found["logits"] for found in evidence.surveys(*names.values())]
        payload = _pickled(Job(recipe, data, teacher.model, student.model, *logits))
    record = Record(
        recipe=recipe,
        data=data.name,
        classes=data.classes,
        fingerprints={role: evidence.model(name).fingerprint for role, name in names.items()},
        planned_steps=recipe.epochs * len(batch_order(len(data.train), recipe.batch_size, 0, 0)),
    )
    folder, lock = RunFolder.create(runs, record)
    executor = _executor()

    def finish(future: Future[None]) -> None:
        try:
            if (error := future.exception()) is not None:
                folder.update(state="failed", message=_explained(error))
                (folder.path / "error.txt").write_text(
                    "".join(traceback.format_exception(error)), "utf-8"
                )
        finally:
            lock.release()

    executor.submit(_train, payload, folder, Path.cwd(), sys.path).add_done_callback(finish)
    return Run(folder, student.model)


def _pickled(job: Job) -> bytes:
    try:
        return cloudpickle.dumps(job)
    except Exception as error:
        raise WorkbenchError(
            f"The models and data can't be sent to the training process ({first_line(error)}); "
            "keep open files, locks and connections out of their attributes."
        ) from error


def _train(payload: bytes, folder: RunFolder, directory: Path, path: list[str]) -> None:
    os.chdir(directory)
    sys.path[:] = path
    Training(cloudpickle.loads(payload), folder).run()


def _explained(error: BaseException) -> str:
    if isinstance(error, WorkbenchError):
        return str(error)
    if isinstance(error, TerminatedWorkerError):
        return (
            "The training process was killed, most likely for lack of memory; lower the batch size."
        )
    return (
        f"Training failed ({first_line(error)}); the traceback is in error.txt in the run's folder."
    )
