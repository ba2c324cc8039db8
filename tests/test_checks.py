"""Single checks, on toy networks and against plain computations."""

import copy
import re
import shutil
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from torch import nn
from torch.utils.data import TensorDataset

import workbench as wb
from tests.toys import CLASSES, Net, everything, labels_of, model, study_of, write_shapes
from workbench.diagnose.checks import CAUSES
from workbench.diagnose.checks.class_order import _matching
from workbench.diagnose.experiments import verdict_on
from workbench.diagnose.patient import Answers
from workbench.formulas.calibration import calibrating_temperature
from workbench.formulas.intervals import Estimate, difference, resampled
from workbench.formulas.probes import cross_validated, linear_answers
from workbench.measure.surgery import revived, with_fresh_statistics, with_offsets
from workbench.measure.vitals import vitals


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    root = tmp_path_factory.mktemp("many")
    write_shapes(root / "train", 30, size=(32, 32))
    write_shapes(root / "val", 40, 100, size=(32, 32))
    return root


def finding(study, cause):
    return next(one for one in study.diagnose().findings if one.cause == cause)


def test_newcombes_worked_example():
    found = difference(np.arange(70) < 56, np.arange(80) < 48)
    assert (found.value, found.low, found.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


def test_a_resampled_mean_has_about_the_normal_interval():
    values = np.random.default_rng(0).normal(3, 2, 400)
    found = resampled(values)
    assert (found.high - found.low) / 2 == pytest.approx(1.96 * values.std() / 20, rel=0.15)


@given(st.floats(0.05, 30))
def test_the_calibrating_temperature_undoes_any_scale(scale):
    draw = np.random.default_rng(1)
    logits = draw.normal(0, 2, (3000, 4))
    labels = (softmax(logits, 1).cumsum(1) < draw.random((3000, 1))).sum(1)
    assert calibrating_temperature(scale * logits, labels) == pytest.approx(scale, rel=0.06)


def test_the_linear_rule_is_lda_and_learns_nothing_from_noise():
    draw = np.random.default_rng(0)
    labels = np.repeat([0, 2, 5], [100, 200, 300])
    noise = draw.normal(size=(600, 8))
    features = noise + 0.3 * labels[:, None] * draw.normal(size=8)
    theirs = LinearDiscriminantAnalysis().fit(features, labels).predict(features)
    assert (linear_answers(features, labels, features) == theirs).mean() > 0.98
    sides = np.arange(120) % 2
    assert (cross_validated(draw.normal(size=(120, 60)), sides) == sides).mean() < 0.62


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=30, max_size=60))
def test_classes_are_matched_as_by_trying_every_order(pairs):
    labels, answers = np.array(pairs + [(a, b) for a in range(4) for b in range(4)]).T

    def score(order):
        return (np.array(order)[labels] == answers).sum() + 0.6 * (order == np.arange(4)).sum()

    found = _matching(Answers([None] * len(labels), labels, np.eye(4)[answers]))
    assert score(found) == pytest.approx(max(map(score, permutations(range(4)))), abs=0.1)


@pytest.mark.parametrize(
    ("gain", "verdict"),
    [
        ((0.05, 0.01, 0.09), "confirmed"),
        ((0, -0.01, 0.01), "not confirmed"),
        ((0.02, -0.02, 0.06), "inconclusive"),
    ],
)
def test_verdicts(gain, verdict):
    assert verdict_on(Estimate(*gain)) == verdict


@pytest.mark.parametrize("stated", [CLASSES[::-1], (*CLASSES[1:], CLASSES[0])])
def test_the_remedy_for_class_order_names_the_true_order(many, networks, stated):
    sound = model(networks["big"])
    found = finding(study_of(many, model(networks["big"], classes=stated), sound), "class-order")
    assert f"classes={list(CLASSES)!r}" in found.remedy


def test_set_up_faults_of_the_teacher_and_two_at_once_are_told_apart(many, networks):
    sound = model(networks["big"])
    broken = model(networks["big"], classes=CLASSES[::-1], mean=0, std=1)
    for study, owner in (
        (study_of(many, sound, broken), "teacher"),
        (study_of(many, broken, sound), "student"),
    ):
        found = study.diagnose().findings
        assert {one.cause for one in found} == {"class-order", "preprocessing"}
        assert all(one.summary.startswith(f"The {owner}") for one in found)
        assert "mean=0.5, std=0.25" in finding(study, "preprocessing").remedy


def test_fresh_statistics_are_those_of_torchs_update_bn(many, networks):
    study = study_of(many, model(networks["big"]))
    evidence = study.evidence
    ours = with_fresh_statistics(evidence, evidence.model("student"), evidence.samples[:96])
    theirs = copy.deepcopy(networks["big"])
    torch.optim.swa_utils.update_bn(study.inputs("student", range(96)).split(32), theirs)
    for name in ("running_mean", "running_var"):
        torch.testing.assert_close(
            getattr(ours.network.third[1], name), getattr(theirs.third[1], name)
        )
    assert torch.equal(
        evidence.model("student").network.third[1].running_var, networks["big"].third[1].running_var
    )


def test_dead_units_are_exactly_those_that_never_fire_and_can_be_revived(many, networks):
    network = copy.deepcopy(networks["big"])
    network.second[1].bias.data[:21] = -1e5
    study = study_of(many, model(network), model(networks["big"]))
    evidence, student = study.evidence, study.evidence.model("student")
    dead = vitals(evidence, student, evidence.samples).dead
    with torch.no_grad():
        outputs = network.second(network.first(study.inputs("student", everything(study))))
    assert dead["second.1"].tolist() == (outputs.amax((0, 2, 3)) == 0).tolist()
    assert "21 of the 24 units of the student's second.1" in finding(study, "dead-units").summary
    assert not vitals(evidence, revived(student, dead), evidence.samples).dead["second.1"].any()


@pytest.mark.parametrize(("outputs", "classes"), [(3, CLASSES[::-1]), (1, ("b", "a"))])
def test_offsets_reach_the_right_classes(tmp_path, outputs, classes):
    data = write_shapes(tmp_path / "d", 2, names=classes)
    one = model(Net(classes=outputs), classes=classes)
    study = study_of(data, one, one)
    student, inputs = study.evidence.model("student"), study.inputs("student", [0, 1])
    offsets = np.array([0.0, 1.0, 3.0][: len(classes)])
    moved = (with_offsets(student, offsets)(inputs) - student(inputs)).numpy()
    np.testing.assert_allclose(moved - moved[:, :1], [offsets] * 2, atol=1e-5)


def test_resized_and_mirrored_copies_leak(many, networks, tmp_path):
    root = shutil.copytree(many, tmp_path / "d")
    for number in range(8):
        with Image.open(root / "train" / "disc" / f"{number}.png") as picture:
            altered = ImageOps.mirror(picture) if number % 2 else picture.resize((64, 64))
            altered.save(root / "val" / "disc" / f"copy{number}.png")
    study = study_of(root, model(networks["other"]), model(networks["big"]))
    found = finding(study, "leakage")
    assert found.summary.startswith("8 of the 128")
    assert all(
        re.search(r"copy(\d).png like .*/\1.png", " ".join(row))
        for row in found.evidence.images[["path", "remark"]].values
    )
    clean = ~study.images["path"].str.contains("copy")
    right = study.logits("student").argmax(1) == labels_of(study).numpy()
    assert f"scores {right[clean].mean():.1%}" in found.test().summary


def test_a_further_domain_is_checked_without_training_images(many, networks, tmp_path):
    night = shutil.copytree(many / "train", tmp_path / "night")
    for file in night.rglob("*.png"):
        with Image.open(file) as picture:
            picture.point(lambda level: level // 4).save(file)
    sound = model(networks["big"])
    study = study_of(wb.load_data(many / "val", domains={"night": night}), sound, sound)
    diagnosis = study.diagnose()
    (found,) = diagnosis.findings
    assert "night images look unlike the validation images, with less" in found.summary
    assert (found.explains, found.test().verdict) == (None, "confirmed")
    assert "trained on" in diagnosis.unchecked["overfitting"]


def test_too_few_images_get_no_verdict(few):
    diagnosis = study_of(few, model(Net())).diagnose()
    assert diagnosis.findings == [] and set(diagnosis.unchecked) == set(CAUSES)
    assert "Nothing found" not in repr(diagnosis)


class Blind(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.answer = nn.Parameter(torch.zeros(classes))

    def forward(self, images):
        return self.answer.expand(len(images), -1)


@pytest.mark.parametrize("classes", [2, 300])
@pytest.mark.parametrize("student", [Blind, lambda count: Net(classes=count, seed=5)])
def test_networks_that_know_nothing_get_no_invented_set_up_fault(classes, student):
    torch.manual_seed(0)
    parts = {
        name: TensorDataset(torch.randn(300, 3, 16, 16), torch.arange(300) % classes)
        for name in ("train", "val")
    }
    diagnosis = wb.Study(parts, Net(classes=classes), student(classes), sample_size=64).diagnose()
    assert diagnosis.findings[0].cause == "weak-teacher"
    assert {one.cause for one in diagnosis.findings} <= {"weak-teacher", "no-dark-knowledge"}


def test_two_hundred_poorly_told_classes_are_matched_as_by_the_dense_solver():
    draw = np.random.default_rng(0)
    labels = np.arange(400) % 200
    answers = np.where(draw.random(400) < 0.3, labels, draw.integers(0, 200, 400))
    votes = 0.6 * np.eye(200)
    np.add.at(votes, (labels, answers), 1)
    found = _matching(Answers([None] * 400, labels, np.eye(200)[answers]))
    best = votes[linear_sum_assignment(votes, maximize=True)].sum()
    assert votes[np.arange(200), found].sum() == pytest.approx(best, rel=0.02)


class OneSize(Net):
    def forward(self, images):
        grid = self.third(self.second(self.first(images)))
        return self.head(grid.reshape(-1, 24, 64).mean(2))


@pytest.mark.parametrize(
    ("kind", "mistake", "remedy"),
    [(OneSize, {"mean": 0, "std": 1}, "mean=0.5, std=0.25"), (Net, {"size": 64}, "size=32")],
)
def test_the_preprocessing_of_training_is_recovered(many, networks, kind, mistake, remedy):
    network = kind(12)
    network.load_state_dict(networks["big"].state_dict())
    study = study_of(many, model(network, **mistake), model(networks["big"]))
    assert f"Load it with {remedy}," in finding(study, "preprocessing").remedy


def test_a_leaking_test_split_is_found_and_cannot_be_rescored(many, networks):
    sound = model(networks["big"])
    data = {"train": many / "train", "val": many / "val", "test": many / "train"}
    found = finding(study_of(data, sound, sound), "leakage")
    assert found.summary.startswith("90 of the 90 test images")
    assert found.test().verdict == "inconclusive" and "It needs held-out" in found.tested.summary
