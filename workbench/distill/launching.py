"""Starting and resuming runs: in the worker process, or right here for the command line."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from workbench.distill import worker
from workbench.distill.batches import VIEW_SETTINGS
from workbench.distill.folder import Record, RunFolder
from workbench.distill.job import Plan, materials_for, plan_of, record_of, teachers_together
from workbench.distill.recipe import Recipe
from workbench.distill.run import Run, stored_runs
from workbench.distill.training import Training
from workbench.errors import WorkbenchError, first_line, listing
from workbench.measure import team
from workbench.measure.evidence import Evidence
from workbench.measure.scores import fidelity
from workbench.names import STUDENT

REFIT_TOLERANCE = 0.01


def start(evidence: Evidence, recipes: Sequence[Recipe], runs: Path) -> list[Run]:
    """Recipes with the same views train one after another, and the first pays for the teacher."""
    plans = [plan_of(evidence, recipe) for recipe in recipes]
    with evidence.lock:
        materials = materials_for(evidence, plans)
        parcel = worker.packed(materials)
    by_views: dict[str, list[int]] = {}
    for place, plan in enumerate(plans):
        by_views.setdefault(plan.recipe.model_dump_json(include=VIEW_SETTINGS), []).append(place)
    started = {}
    for places in by_views.values():
        taps = {pair.source for place in places for pair in plans[place].pairs}
        later = tuple(tap for tap in taps if tap.model != STUDENT)
        for place in places:
            plan = replace(plans[place], later_taps=later)
            folder, claim = RunFolder.create(runs, record_of(evidence, materials, plan.recipe))
            worker.submit(parcel, plan, folder, claim)
            started[place] = Run(folder, materials.models[STUDENT], evidence.data)
    return [started[place] for place in range(len(plans))]


def resume(evidence: Evidence, run: Run) -> Run:
    plan = plan_of(evidence, Recipe(**run.folder.record().recipe))
    with evidence.lock:
        materials = materials_for(evidence, [plan])
        parcel = worker.packed(materials)
    if changed := _differences(evidence, run, record_of(evidence, materials, plan.recipe)):
        raise WorkbenchError(
            f"The run {run.path.name} began with other {listing(changed)}; resume it from the "
            "study that started it."
        )
    worker.submit(parcel, plan, run.folder, run.folder.reopen())
    return Run(run.folder, materials.models[STUDENT], evidence.data)


def train_here(evidence: Evidence, recipe: Recipe, runs: Path, resumes: bool) -> Run:
    """In this process, with the others that torchrun started. It ends when the run does."""
    teachers = [evidence.teacher(name) for name in recipe.teachers]
    evidence.surveys(evidence.teachers[0], *teachers, STUDENT)  # by all, before the leader plans
    plan: Plan = team.by_leader(lambda: plan_of(evidence, recipe))
    materials = materials_for(evidence, [plan])
    record = record_of(evidence, materials, plan.recipe)
    with ExitStack() as held:

        def claim() -> Path:
            if resumes:
                folder = _latest_like(evidence, record, runs)
                held.callback(folder.reopen().release)
            else:
                folder, lock = RunFolder.create(runs, record)
                held.callback(lock.release)
            return folder.path

        folder = RunFolder(team.by_leader(claim))
        try:
            Training(materials, plan, folder).run()
        except Exception as error:
            message = (
                worker.record_failure(folder, error) if team.rank() == 0 else first_line(error)
            )
            raise WorkbenchError(message) from None
    return Run(folder, materials.models[STUDENT], evidence.data)


def _refitted(evidence: Evidence, run: Run) -> set[str]:
    """The models with a fitted head, if the run began at the KL that they give now.

    Such a head's last digits, and so the model's hash, depend on the machine and the release.
    """
    recipe, history = run.recipe, run.history
    if history.empty or not set(recipe.teachers) <= set(evidence.teachers):
        return set()
    now = fidelity(teachers_together(evidence, recipe), evidence.logits(STUDENT))["kl"]
    is_same = math.isclose(now, history["kl"].iloc[0], rel_tol=REFIT_TOLERANCE)
    return {name for name, one in evidence.models.items() if is_same and one.model.fitted_here}


def _differences(evidence: Evidence, run: Run, now: Record) -> list[str]:
    stored, refitted = run.folder.record(), _refitted(evidence, run)
    same = {
        "images or labels": stored.data_digest == now.data_digest,
        "code for its custom methods": stored.methods == now.methods,
    }
    same |= {
        f"weights or preprocessing of {name}": now.models.get(name) == one or name in refitted
        for name, one in stored.models.items()
    }
    return [name for name, is_same in same.items() if not is_same]


def _latest_like(evidence: Evidence, record: Record, runs: Path) -> RunFolder:
    for run in stored_runs(runs, record.data_digest)[::-1]:
        stored = run.folder.record()
        is_alike = stored.recipe == record.recipe and not _differences(evidence, run, record)
        if is_alike and stored.state != "finished":
            return run.folder
    raise WorkbenchError(
        f"{str(runs)!r} holds no unfinished run of this recipe, data and models; leave out "
        "--resume to start one."
    )
