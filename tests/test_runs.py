"""Sweeps, what they reuse, and runs that are cut off."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import workbench as wb
from tests.toys import Net, assert_same_weights, hinted, model, study_of, until, weights
from workbench import files
from workbench.distill import launching, teaching
from workbench.distill.comparison import compare

LONG = hinted("fitnet", epochs=30, weight_schedule="feedback", plateau_rule=True, batch_size=40)


@pytest.fixture
def empty_cache(monkeypatch):
    names = (f"cache {number}" for number in range(9))
    return lambda: monkeypatch.setenv("WORKBENCH_CACHE", str(Path(next(names)).absolute()))


def assert_same_run(first, second):
    assert_same_weights(first, second)
    assert_same_weights(first.control, second.control)
    pd.testing.assert_frame_equal(first.steps, second.steps)
    pd.testing.assert_frame_equal(*(run.history.drop(columns="seconds") for run in (first, second)))


class Counting(Net):
    def forward(self, images):
        with Path("seen").open("a", encoding="utf-8") as file:
            file.write("." * len(images))
        return super().forward(images)


def test_a_sweep_pays_once_for_the_teacher_and_the_control(shapes, empty_cache):
    empty_cache()
    study = study_of(shapes, model(Net(4)), model(Counting()))
    hints = [
        [],
        *(
            hinted(method, layer).hints
            for method, layer in (("fitnet", "second"), ("gradcam", "third"))
        ),
    ]
    recipes = wb.Recipe(epochs=4).varied(temperature=[2, 4], hints=hints)
    study.estimate(recipes)
    Path("seen").unlink()
    table = study.sweep(recipes)
    assert 4 * 120 < len(Path("seen").read_bytes()) < 5 * 120
    assert table.index.tolist()[:2] == ["T 2, no hint", "T 2, fitnet second → third"]
    runs = [study.load_run(names[0]) for names in table["runs"]]
    assert [run.folder.record().control_was_reused for run in runs] == [False] + [True] * 5
    assert table["gain"].tolist() == [run.gain().value for run in runs]

    empty_cache()
    assert_same_run(study.distill(recipes[-1]), runs[-1])


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"flip": False},
        {"smallest_crop": 0.3},
        {"batch_size": 20},
        {"mixup": 1},
        {"teacher_views": 2},
        {"teachers": "other"},
    ],
    ids=str,
)
def test_nothing_cached_is_used_for_other_views(study, empty_cache, change):
    empty_cache()
    recipe = wb.Recipe(epochs=1)
    study.distill(recipe)
    after_another = study.distill(recipe.but(**change))
    empty_cache()
    assert_same_run(after_another, study.distill(recipe.but(**change)))


def test_outputs_beyond_the_budget_are_not_kept(study, empty_cache, monkeypatch):
    empty_cache()
    monkeypatch.setattr(teaching, "BUDGET_BYTES", 10_000)
    launching.train_here(study.evidence, hinted("fitnet", epochs=2), study.runs, False)
    assert (
        sum(path.stat().st_size for path in (files.cache_folder() / "lessons").iterdir()) < 10_000
    )


def test_seeds_are_pooled_with_their_spread(study):
    table = study.sweep(
        [wb.Recipe(epochs=2), wb.Recipe(epochs=2, soft_weight=0, task_weight=1)], seeds=[0, 1, 2]
    )
    runs = [study.load_run(name) for name in table["runs"].iloc[0]]
    gains = [run.test_accuracy - run.control.test_accuracy for run in runs]
    assert [run.recipe.seed for run in runs] == [0, 1, 2]
    assert table.iloc[0][["gain", "seed_spread"]].tolist() == pytest.approx(
        [np.mean(gains), np.std(gains, ddof=1)]
    )
    assert table.iloc[1][["verdict", "gain", "judged_on"]].tolist() == [
        "no clear difference",
        0,
        "test",
    ]
    pd.testing.assert_frame_equal(study.compare().set_axis(table.index), table)


def test_a_sweep_is_checked_whole_survives_a_failure_and_can_be_stopped(study):
    with pytest.raises(wb.WorkbenchError, match="Did you mean"):
        study.sweep([wb.Recipe(), hinted(student_layer="thrid")])
    with pytest.raises(wb.WorkbenchError, match="300 runs"):
        study.sweep([wb.Recipe()], seeds=range(300))
    assert not study.runs.exists()
    verdicts = study.sweep(wb.Recipe(epochs=2).varied(learning_rate=[1e30, 0.01]))["verdict"]
    assert [verdict.startswith("failed") for verdict in verdicts] == [True, False]
    sweep = study.start_sweep([wb.Recipe(epochs=999)], seeds=[0, 1, 2])
    until(sweep.runs[0])
    sweep.stop()
    assert [(run.state, run.has_results) for run in sweep.wait().runs] == [
        ("stopped", True),
        ("stopped", False),
        ("stopped", False),
    ]


def test_a_stopped_run_resumes_to_the_same_result(study, empty_cache, shapes):
    empty_cache()
    run = until(study.start(LONG), 0.1)
    with pytest.raises(wb.WorkbenchError, match="still running"):
        study.resume(endless := study.start(wb.Recipe(epochs=9999)))
    endless.stop()
    whole = run.wait()

    empty_cache()
    run = until(study.start(LONG), 0.2)
    run.stop()
    assert run.wait().state == "stopped"
    with pytest.raises(wb.WorkbenchError, match="other 'weights or preprocessing of student'"):
        study.with_student(model(Net(4))).resume(run)
    assert_same_run(study.resume(run.path.name).wait(), whole)
    assert not list(run.path.glob("checkpoint*"))
    with pytest.raises(wb.WorkbenchError, match="has finished"):
        study.resume(run)


def test_after_a_full_disk_finished_runs_are_intact_and_the_broken_one_resumes(
    study, empty_cache, monkeypatch
):
    recipe, write = hinted("fitnet", epochs=4), Path.write_bytes
    whole = launching.train_here(study.evidence, recipe, study.runs, False)
    before, checkpoints = repr(whole), []

    def until_full(path, content):
        checkpoints.extend([path] * (b"student/optimiser" in content))
        if len(checkpoints) > 2:
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    empty_cache()
    with (
        monkeypatch.context() as patch,
        pytest.raises(wb.WorkbenchError, match=r"No space left.*resume"),
    ):
        patch.setattr(Path, "write_bytes", until_full)
        launching.train_here(study.evidence, recipe, study.runs, False)
    assert [run.state for run in study.stored_runs()] == ["finished", "interrupted"]
    assert repr(whole) == before
    assert_same_run(launching.train_here(study.evidence, recipe, study.runs, True), whole)


NOTEBOOK = """
import sys, workbench as wb
from tests.test_runs import LONG, Net, launching, model, study_of
study = study_of(sys.argv[1], model(Net(4)))
launching.train_here(study.evidence, LONG, study.runs, False)
"""


def test_two_processes_share_folder_and_cache_and_a_killed_one_resumes(shapes, empty_cache):
    empty_cache()
    study = study_of(shapes, model(Net(4)))
    settings = {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "OMP_NUM_THREADS": str(torch.get_num_threads()),
        "OMP_WAIT_POLICY": "PASSIVE",
    }

    def started():
        known = {run.path for run in study.stored_runs()}
        process = subprocess.Popen(
            [sys.executable, "-c", NOTEBOOK, shapes], env=os.environ | settings
        )
        while not (new := [run for run in study.stored_runs() if run.path not in known]):
            assert process.poll() is None
        return process, new[0]

    process, killed = started()
    neighbour = study.start(LONG)
    until(killed, 0.2)
    process.kill()
    process.wait()
    assert killed.state == "interrupted"
    with pytest.raises(wb.WorkbenchError, match="resume it"):
        killed.wait()
    assert_same_run(study.resume(killed).wait(), neighbour.wait())


def test_a_resumed_control_keeps_step_though_an_equal_one_was_cached_meanwhile(study, empty_cache):
    empty_cache()
    recipe = wb.Recipe(epochs=40, batch_size=8)
    run = until(study.start(recipe), 0.05)
    run.stop()
    study.distill(recipe.but(temperature=2))
    until(study.resume(run), run.progress + 0.15).stop()
    counts = {
        weights(side)["first.1.num_batches_tracked"].item() for side in (run.wait(), run.control)
    }
    assert counts == {10 + len(run.steps)}


class NoisyInTraining(Net):
    def forward(self, images):
        return super().forward(images + self.training * self.noise * torch.randn_like(images))


@pytest.mark.parametrize("change", ["dropout", "momentum", "code"])
def test_what_acts_only_in_training_gets_its_own_control(shapes, change):
    recipe, network = wb.Recipe(soft_weight=0, task_weight=1, epochs=1), NoisyInTraining()
    network.noise = 0
    study_of(shapes, model(network)).distill(recipe)
    if change == "dropout":
        network.dropout.p = 0.8
    elif change == "momentum":
        network.first[1].momentum = 0.5
    else:
        network.noise = 1
    run = study_of(shapes, model(network)).distill(recipe)
    assert_same_weights(run, run.control)


def test_comparisons_name_the_student_and_any_failed_seed(study):
    first = study.distill(wb.Recipe(epochs=1))
    study.with_student(first.student).distill(first.recipe)
    assert all(", from Net #" in name for name in study.compare().index)
    assert len(study.compare(first)) == 1
    (failed,) = study.start_sweep(wb.Recipe(learning_rate=1e30)).wait().runs
    assert compare([[first, failed]])["verdict"].item().startswith("1 of 2 seeds failed; ")
    with pytest.raises(wb.WorkbenchError, match="same thing"):
        study.sweep(
            study.suggested_recipe(preset="four-stage").varied(
                hints=[[], hinted("masked").hints], epochs=[1]
            )
        )
