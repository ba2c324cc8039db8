"""Runs train in one reusable process, so that they can't disturb the kernel, nor it them."""

import os
import signal
import sys
import traceback
from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import cloudpickle
from filelock import BaseFileLock
from loky import get_reusable_executor
from loky.process_executor import TerminatedWorkerError

from workbench.distill.custom import pickled_by_value
from workbench.distill.folder import RunFolder
from workbench.distill.hints import HINT_METHODS
from workbench.distill.job import Materials, Plan
from workbench.distill.losses import SOFT_LOSSES
from workbench.distill.training import Training
from workbench.errors import WorkbenchError, first_line
from workbench.progress import reporting_to

IDLE_SECONDS = 600


def executor() -> Any:
    # Interrupting a cell signals every process of the kernel; only Stop should end a run.
    ignore_interrupts = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    # loky would take the pictures that are kept between runs for a leak, and restart the process.
    settings = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e12"}
    # glibc would hand every large tensor back to the system, and fault it in again.
    settings |= dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(2**29))
    return get_reusable_executor(
        max_workers=1, timeout=IDLE_SECONDS, env=settings, **ignore_interrupts
    )


def warm_up() -> Future[None]:
    """Start the process and its imports while the user is still choosing a recipe."""
    return executor().submit(_import_optimisers)


def _import_optimisers() -> None:
    import_module("torch._dynamo")  # the first optimiser would, and it takes seconds


def packed(materials: Materials) -> tuple[bytes, bytes]:
    """The materials, and the losses and hints as they are registered now."""
    try:
        with pickled_by_value():
            methods = cloudpickle.dumps((SOFT_LOSSES, HINT_METHODS))
        return cloudpickle.dumps(materials), methods
    except Exception as error:
        raise WorkbenchError(
            f"The models, data and losses can't be sent to the training process "
            f"({first_line(error)}); keep open files, locks and connections out of them."
        ) from error


def submit(parcel: tuple[bytes, bytes], plan: Plan, folder: RunFolder, claim: BaseFileLock) -> None:
    """Queue the run. Its claim is released when it ends."""

    def finish(future: Future[None]) -> None:
        try:
            if (error := future.exception()) is not None:
                record_failure(folder, error)
        finally:
            claim.release()

    settings = {key: value for key, value in os.environ.items() if key.startswith("WORKBENCH_")}
    surroundings = (Path.cwd(), sys.path, settings)
    executor().submit(_train, parcel, plan, folder, *surroundings).add_done_callback(finish)


def record_failure(folder: RunFolder, error: BaseException) -> str:
    message = _explained(error)
    with suppress(OSError, WorkbenchError):  # on a full disk, the run reads as interrupted
        (folder.path / "error.txt").write_text("".join(traceback.format_exception(error)), "utf-8")
    with suppress(OSError, WorkbenchError):
        folder.end("failed", message=message)
    return message


@lru_cache(maxsize=1)
def _unpacked(materials: bytes, settings: str) -> Materials:
    """Kept between runs, with its decoded pictures."""
    return cloudpickle.loads(materials)


def _train(
    parcel: tuple[bytes, bytes],
    plan: Plan,
    folder: RunFolder,
    directory: Path,
    path: list[str],
    settings: dict[str, str],
) -> None:
    os.chdir(directory)
    sys.path[:] = path
    os.environ.pop("WORKBENCH_CACHE", None)
    os.environ.update(settings)
    losses, hints = cloudpickle.loads(parcel[1])
    SOFT_LOSSES.update(losses)
    HINT_METHODS.update(hints)
    with folder.training_lock(), reporting_to(lambda task, share: None):
        if folder.record().state != "running":
            return  # another kernel resumed it while it was queued here
        if folder.stop_request.exists():
            folder.end("stopped")
            return
        Training(_unpacked(parcel[0], repr(settings)), plan, folder).run()


def _explained(error: BaseException) -> str:
    if isinstance(error, WorkbenchError):
        return str(error)
    if isinstance(error, TerminatedWorkerError):
        return (
            "The training process was killed, perhaps for lack of memory; resume the run, or "
            "lower the batch size."
        )
    if isinstance(error, OSError):
        return f"The run could not be written ({error.strerror}); free some space, and resume it."
    return (
        f"Training failed ({first_line(error)}); the traceback is in error.txt in the run's folder."
    )
