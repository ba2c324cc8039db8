import json
import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import workbench as wb
from tests.toys import CLASSES, Net, everything, labels_of, model, study_of
from workbench.distill import run as run_module
from workbench.distill.hints import HINT_METHODS
from workbench.distill.objective import Objective
from workbench.measure.gradients import unfrozen


def hinted(method="attention", teacher_layer="third", student_layer="third", **settings):
    return wb.Recipe(
        hints=[wb.Hint(teacher_layer=teacher_layer, student_layer=student_layer, method=method)],
        **settings,
    )


def weights(outcome):
    return dict(outcome.student.network.state_dict())


def until_training(run):
    while not run.progress:
        assert run.state == "running"
        time.sleep(0.05)
    return run


def test_a_run_reports_what_its_students_really_score(study, shapes, networks):
    run = study.distill(hinted(epochs=20))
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


def test_the_control_is_the_same_run_with_labels_alone(study):
    """The toy networks have dropout and batch norm, so seeds and batches must match too."""
    labels_only = study.distill(wb.Recipe(soft_weight=0, task_weight=1, epochs=2))
    torch.testing.assert_close(weights(labels_only), weights(labels_only.control), rtol=0, atol=0)
    torch.testing.assert_close(
        weights(study.distill(hinted("fitnet", epochs=2)).control),
        weights(labels_only),
        rtol=0,
        atol=0,
    )
    assert labels_only.verdict.startswith("No clear difference")


def test_the_seed_decides_the_result(study):
    first, second, other = (
        weights(study.distill(hinted("fitnet", epochs=1, seed=seed))) for seed in (1, 1, 2)
    )
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert not torch.equal(first["head.weight"], other["head.weight"])


@pytest.mark.parametrize("method", HINT_METHODS)
def test_a_hint_alone_moves_the_student_toward_the_teacher(study, method):
    run = study.distill(
        hinted(method, "second", "first", soft_weight=0, task_weight=0, weight_decay=0, epochs=10)
    )
    loss = run.steps[f"{method} second → first"]
    assert loss.tail(4).mean() < 0.93 * loss.head(4).mean()
    before = study.evidence.model("student").network.state_dict()
    assert not torch.equal(weights(run)["first.0.weight"], before["first.0.weight"])
    assert torch.equal(weights(run)["second.0.weight"], before["second.0.weight"])


@pytest.mark.parametrize("method", HINT_METHODS)
def test_a_hint_of_weight_one_pulls_as_hard_as_the_other_terms(study, method):
    teacher, student = study.evidence.model("big"), study.evidence.model("student")
    objective = Objective(hinted(method, "third", "second"), teacher, student)
    inputs, labels = study.inputs("student", everything(study)), labels_of(study)
    objective.calibrate(inputs, inputs, labels)
    with unfrozen(student.network) as parameters:
        terms = objective.terms(*objective.observe(inputs, inputs), labels)
        hint, rest = (
            nn.utils.get_total_norm(
                torch.autograd.grad(loss, parameters, retain_graph=True, materialize_grads=True)
            )
            for loss in (objective.hint_total(terms), 0.9 * terms["soft"] + 0.1 * terms["task"])
        )
    assert hint.item() == pytest.approx(rest.item(), rel=1e-3)


def test_a_fitted_projector_recovers_a_linear_map():
    torch.manual_seed(0)
    ours = torch.randn(16, 6, 4, 4) + 2
    theirs = nn.Conv2d(6, 10, 1)(ours).detach()
    hint = HINT_METHODS["fitnet"](6, 10)
    hint.fit(ours, theirs)
    for mode in (hint.eval, hint.train):
        assert mode()(ours, theirs) < 0.005 * theirs.var()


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
    run = until_training(study.start(wb.Recipe(epochs=5000)))
    with pytest.raises(wb.WorkbenchError, match="is running"):
        _ = run.accuracy
    run.stop()
    assert run.wait().state == "stopped"
    assert 0 < run.progress < 1
    counts = {weights(side)["first.1.num_batches_tracked"].item() for side in (run, run.control)}
    assert counts == {10 + len(run.steps)}


def test_interrupting_a_blocking_call_stops_its_run(study, monkeypatch):
    run = until_training(study.start(wb.Recipe(epochs=5000)))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run_module.time, "sleep", lambda _: signal.raise_signal(signal.SIGINT))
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
    with pytest.raises(wb.WorkbenchError, match=r"step 7, the task loss .* weights of epoch 1"):
        run.wait()
    assert weights(run)["first.1.num_batches_tracked"] == 4
    assert run.accuracy == run.history["accuracy"].iloc[-1]


class Crashes(Net):
    def forward(self, images):
        if self.training:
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


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"temperature": 0}, "temperature: Input should be greater than 0"),
        ({"temperature": float("nan")}, "finite"),
        ({"epoch": 3}, "epoch: there is no such setting"),
        ({"soft_weight": 0, "task_weight": 0}, "nothing would be learnt"),
        (
            {"hints": [{"teacher_layer": "a", "student_layer": "b", "method": "fitnets"}]},
            "Did you mean 'fitnet'",
        ),
    ],
)
def test_recipes_are_validated(settings, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.Recipe(**settings)


def test_a_recipe_prints_as_the_call_that_builds_it():
    recipe = hinted("fitnet", temperature=2.5, teacher="it's")
    assert eval(repr(recipe)) == recipe
