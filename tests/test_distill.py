import copy
import json
import multiprocessing
import os
import threading
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch import nn

import workbench as wb
from tests.toys import (
    CLASSES,
    Net,
    assert_same_weights,
    everything,
    hinted,
    labels_of,
    model,
    study_of,
    until,
    weights,
)
from workbench.distill import run as run_module


def test_a_run_reports_what_its_students_really_score(study, shapes, networks):
    run = study.distill(hinted(epochs=20, learning_rate=0.01))
    assert run.state == "finished"
    assert run.history["epoch"].tolist() == list(range(21))
    assert run.history["accuracy"][0] == study.purity().loc["student", "accuracy"] < run.accuracy
    for outcome in (run, run.control):
        assert (
            study.with_student(outcome.student).purity().loc["student", "accuracy"]
            == outcome.accuracy
        )
        assert (
            study_of(shapes / "test", outcome.student).purity().loc["student", "accuracy"]
            == outcome.test_accuracy
        )
    assert run.gain().value == pytest.approx(run.test_accuracy - run.control.test_accuracy)
    assert run.history["kl"].iloc[-1] == pytest.approx(
        study.with_student(run.student).overview().loc["student", "kl"], rel=1e-3
    )
    assert "30 test images" in run.verdict


def test_the_control_is_the_same_run_with_labels_alone(study, monkeypatch):
    """The toy networks have dropout and batch norm, so seeds and batches must match too."""
    labels_only = study.distill(wb.Recipe(soft_weight=0, task_weight=1, epochs=2))
    assert_same_weights(labels_only, labels_only.control)
    monkeypatch.setenv("WORKBENCH_CACHE", "elsewhere")  # so that the control trains again
    assert_same_weights(study.distill(hinted("fitnet", epochs=2)).control, labels_only)
    assert labels_only.verdict.startswith("No clear difference")


def test_the_seed_decides_the_result(study):
    first, second, other = (
        weights(study.distill(hinted("fitnet", epochs=1, seed=seed))) for seed in (1, 1, 2)
    )
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert not torch.equal(first["head.weight"], other["head.weight"])


class NeverTrains(Net):
    def forward(self, images):
        assert not self.training
        assert not any(parameter.requires_grad for parameter in self.parameters())
        return super().forward(images)


def test_the_teacher_stays_frozen_and_in_eval_mode(shapes):
    assert (
        study_of(shapes, model(Net()), model(NeverTrains()))
        .distill(hinted("fitnet", epochs=2))
        .state
        == "finished"
    )


def test_stop_keeps_a_student_and_a_control_of_equal_steps(study):
    run = until(study.start(wb.Recipe(epochs=5000)))
    with pytest.raises(wb.WorkbenchError, match="is running"):
        _ = run.accuracy
    run.stop()
    assert run.wait().state == "stopped"
    assert 0 < run.progress < 1
    counts = {weights(side)["first.1.num_batches_tracked"].item() for side in (run, run.control)}
    assert counts == {10 + len(run.steps)}


def test_interrupting_a_blocking_call_stops_its_run(study, monkeypatch):
    run = until(study.start(wb.Recipe(epochs=5000)))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run_module.time, "sleep", Mock(side_effect=KeyboardInterrupt))
        run.wait()
    assert run.wait().state == "stopped"


class BlowsUp(Net):
    def forward(self, images):
        logits = super().forward(images)
        return (
            logits * torch.nan
            if self.first[1].num_batches_tracked > 6 and self.training
            else logits
        )


def test_a_non_finite_loss_ends_the_run_with_the_last_good_weights(shapes):
    run = study_of(shapes, model(BlowsUp())).start(wb.Recipe(epochs=3))
    with pytest.raises(
        wb.WorkbenchError, match=r"step 7, the student's task loss .* weights of epoch 1"
    ):
        run.wait()
    assert weights(run)["first.1.num_batches_tracked"] == 4
    assert run.accuracy == run.history["accuracy"].iloc[-1]


class Crashes(Net):
    def forward(self, images):
        if multiprocessing.parent_process():
            os._exit(1)
        return super().forward(images)


def test_a_killed_worker_fails_its_run_and_the_next_one_works(shapes, study):
    with pytest.raises(wb.WorkbenchError, match="process was killed"):
        study_of(shapes, model(Crashes())).distill(wb.Recipe(epochs=1))
    assert study.distill(wb.Recipe(epochs=1)).state == "finished"


def test_a_class_that_exists_only_in_this_process_trains(shapes):
    class Local(Net):
        pass

    assert (
        type(study_of(shapes, model(Local())).distill(wb.Recipe(epochs=1)).student.network) is Local
    )


def test_stored_runs_open_again(study, few):
    run = study.distill(hinted(epochs=1))
    assert run.path.parent == Path("runs").resolve()
    stored = wb.load_run(run.path)
    assert (stored.recipe, stored.accuracy, stored.verdict) == (
        run.recipe,
        run.accuracy,
        run.verdict,
    )
    with pytest.raises(wb.WorkbenchError, match="no architecture"):
        _ = stored.student
    torch.testing.assert_close(weights(study.load_run(run.path.name)), weights(run))

    record = json.loads((run.path / "run.json").read_bytes())
    (run.path / "run.json").write_text(json.dumps(record | {"state": "running"}), encoding="utf-8")
    assert wb.load_run(run.path).state == "interrupted"
    (run.path / "run.json").write_text(json.dumps(record | {"format_version": 2}), encoding="utf-8")
    with pytest.raises(wb.WorkbenchError, match="newer workbench"):
        wb.load_run(run.path)


def test_a_named_student_is_rebuilt_from_its_file_alone(few):
    study = study_of(few, wb.load_model("test_resnet", pretrained=False, size=48))
    run = study.distill(wb.Recipe(epochs=1))
    assert run.test_accuracy is None
    rebuilt = wb.load_model(run.path / "student.safetensors")
    assert rebuilt.classes == CLASSES
    np.testing.assert_allclose(
        *(study.with_student(one).logits("student") for one in (rebuilt, run.student)), atol=1e-5
    )


def test_a_student_with_its_own_class_order_keeps_it_through_a_run(shapes, networks):
    study = study_of(shapes, model(Net(4), classes=CLASSES[::-1]), model(networks["big"]))
    run = study.distill(wb.Recipe(epochs=10))
    own = run.student.network(study.inputs("student", everything(study))).argmax(1)
    assert (2 - own == labels_of(study)).double().mean() == run.accuracy > 0.5


def test_a_run_that_cannot_start_leaves_nothing_behind(study, shapes):
    with pytest.raises(wb.WorkbenchError, match="Did you mean 'third'"):
        study.start(hinted(student_layer="thrid"))
    with pytest.raises(wb.WorkbenchError, match="compares positions"):
        study.start(hinted(student_layer="head"))
    unsendable = Net()
    unsendable.log = lambda lock=threading.Lock(): lock  # noqa: B008
    with pytest.raises(wb.WorkbenchError, match="can't be sent"):
        study_of(shapes, model(unsendable)).start(wb.Recipe())
    assert not Path("runs").exists()


@pytest.mark.parametrize("preset", wb.PRESETS)
def test_each_preset_brings_the_student_nearer_to_its_teacher(study, preset):
    run = study.distill(study.suggested_recipe(preset=preset).but(learning_rate=0.01))
    assert run.steps["soft"].tail(4).mean() < 0.7 * run.steps["soft"].head(4).mean()


def test_what_is_recorded(study):
    recipe = hinted(weight_schedule="four-stage", temperature_schedule="staged", epochs=5)
    run = study.distill(recipe)
    steps, scale = run.steps, run.folder.record().hint_scales["attention third → third"]
    assert steps["soft_weight"].round(1).tolist()[:14] == [0] * 10 + [1] * 4
    assert steps["temperature"][:6].tolist() == [8] * 6
    assert steps["temperature"][10:14].between(1, 3, "neither").all()
    total = sum(steps[f"{term}_weight"] * steps[term] for term in ("soft", "task"))
    total += steps["hint_weight"] * scale * steps["attention third → third"]
    np.testing.assert_allclose(steps["total"], total, rtol=1e-5)
    assert (steps["gradient_norm"] > 0).all()

    after = study.with_student(run.student)
    watched = after.heatmap_agreement()["spearman"][study.evidence.order[:32]]
    assert run.history["heatmap_agreement"].iloc[-1] == pytest.approx(watched.mean(), abs=1e-3)


def test_everything_at_once_with_several_teachers(study):
    hints = [
        wb.Hint(
            teacher="other",
            teacher_layer="third",
            student_layer="third",
            method="fitnet",
            pooled=True,
        ),
        wb.Hint(teacher="student", teacher_layer="first", student_layer="third", method="cka"),
    ]
    recipe = wb.Recipe(
        teachers=["big", "other"], mixing="consensus", teacher_views=5, soft_loss="dkd",
        standardise=True, weight_schedule="feedback", mixup=0.4, diverse_batches=True, clip_norm=1,
        hints=hints, epochs=3,
    )  # fmt: skip
    run = study.distill(recipe)
    mean = sum(torch.tensor(study.logits(name)).softmax(1) for name in study.teachers)
    assert (
        run.results.loc["teacher", "validation"]
        == (mean.argmax(1) == labels_of(study)).double().mean()
    )
    assert run.steps["soft_weight"][0] == 0.3


def test_afresh_forgets_every_weight_and_the_control_starts_there_too(shapes, networks):
    network = copy.deepcopy(networks["big"])
    network.loose = nn.Parameter(torch.arange(9.0))
    study = study_of(shapes, model(network))
    run = study.distill(wb.Recipe(afresh=True, epochs=1, learning_rate=1e-9))
    assert run.history["accuracy"][0] < 0.6 < run.results.loc["student before", "validation"]
    for name, old in network.named_parameters():
        assert not torch.allclose(weights(run)[name], old, atol=1e-3)
        torch.testing.assert_close(weights(run)[name], weights(run.control)[name])


@pytest.mark.parametrize("rule", ["kl_early_stop", "plateau_rule"])
def test_the_control_follows_a_run_that_leaves_its_plan(shapes, rule):
    """Nothing improves at this rate. The second time, a control of the planned course is cached."""
    network = Net()
    for block in (network.first, network.second, network.third):
        block[1].momentum = 1e-6
    study, recipe = (
        study_of(shapes, model(network)),
        hinted(epochs=5, learning_rate=1e-6, seed=len(rule)),
    )
    planned = study.distill(recipe)
    run = study.distill(recipe.but(**{rule: True}))
    steps = [4, 4] if rule == "kl_early_stop" else [4, 4, 8, 8, 15]
    assert (run.state, run.history["step"].diff()[1:].tolist()) == ("finished", steps)
    assert weights(run.control)["first.1.num_batches_tracked"] == sum(steps) != len(planned.steps)

    alone = study.distill(recipe.but(**{rule: True}, weight_decay=0.0100001))
    assert not alone.folder.record().control_was_reused
    torch.testing.assert_close(weights(alone.control), weights(run.control))
