"""A release gives away no more than it says."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import softmax
from scipy.stats import norm

import workbench as wb
from tests.toys import Net, model, write_shapes
from workbench.formulas import privacy
from workbench.uses import voters


@given(st.floats(0.05, 20), st.sampled_from([1e-3, 1e-5, 1e-8]))
def test_delta_is_what_the_two_densities_give(epsilon, delta):
    mu = privacy.mu_for(epsilon, delta)
    grid, step = np.linspace(-12, 12 + mu, 200_001, retstep=True)
    excess = np.maximum(norm.pdf(grid, mu) - math.exp(epsilon) * norm.pdf(grid), 0)
    assert excess.sum() * step == pytest.approx(delta, rel=1e-3)
    assert privacy.epsilon_for(mu, delta) == pytest.approx(epsilon, rel=1e-6)


@given(arrays(float, (3, 4), elements=st.floats(-5, 5)))
def test_no_distribution_is_nearer(values):
    found = privacy.nearest_distributions(values)
    assert found.min() >= 0 and np.allclose(found.sum(1), 1)
    for corner in np.eye(4):  # seen from the nearest point of a convex set, all of it lies behind
        assert (((values - found) * (corner - found)).sum(1) < 1e-9).all()


@pytest.fixture
def public(shapes, tmp_path):
    return wb.load_data(
        {"val": shapes / "val"}, unlabelled=write_shapes(tmp_path / "public", 20, 700)
    )


@pytest.fixture
def release(shapes, public, networks):
    def made(name="release.json", **settings):
        given = {"private": shapes / "train", "shards": 10, "public": public} | settings
        return wb.uses.release_labels(name, teachers=model(networks["big"]), **given)

    return made


def test_without_noise_it_is_the_teachers_mean(public, networks):
    teachers = [model(networks[name]) for name in ("big", "other")]
    labels = wb.uses.release_labels("exact.json", public, teachers, epsilon=math.inf).labels
    inputs = teachers[0].preprocessing([one.source.picture() for one in public.train])
    wanted = np.mean([softmax(one.network(inputs).detach(), 1) for one in teachers], axis=0)
    np.testing.assert_allclose(labels, wanted, atol=1e-3)


def test_the_noise_is_as_stated_and_unseeded(release, monkeypatch):
    monkeypatch.setattr(privacy, "nearest_distributions", lambda values: values)
    first, second, exact = (
        release(),
        release("second.json"),
        release("exact.json", epsilon=math.inf),
    )
    assert not first.labels.equals(second.labels)
    # σ = 1.9938 per unit of sensitivity gives ε = 2 at δ = 1e-5.
    assert first.noise == pytest.approx(1.9938 * math.sqrt(2 * 60) / 10, rel=1e-3)
    assert (first.labels - exact.labels).to_numpy().std() == pytest.approx(first.noise, rel=0.3)
    assert first.epsilon_per_label < 0.25 and "ε in total: 2," in repr(first)


def test_a_file_is_drawn_once_and_never_replaced(release, shapes, public):
    first, written = release(), Path("release.json").read_bytes()
    assert release(private=shapes / "test").labels.equals(first.labels)
    assert wb.uses.load_release("release.json", public).data == first.data
    for change in ({"epsilon": 3}, {"count": 30}, {"shards": 11}):
        with pytest.raises(wb.WorkbenchError, match="other settings"):
            release(**change)
    with pytest.raises(wb.WorkbenchError, match="59 of the release's images"):
        wb.uses.load_release("release.json", replace(public, train=public.train[:1]))
    assert Path("release.json").read_bytes() == written
    with pytest.raises(wb.WorkbenchError, match="can't be written"):
        release("release.json/inside.json")


@pytest.mark.parametrize("content", ["", "[]", '{"format_version": 2}'])
def test_another_file_is_left_alone(release, content):
    Path("release.json").write_text(content, encoding="utf-8")
    with pytest.raises(wb.WorkbenchError, match=r"release 'release.json' is not valid"):
        release()
    assert Path("release.json").read_text(encoding="utf-8") == content


def test_a_release_of_format_1_opens(public):
    labels = {public.train[0].digest: {"disc": 0.75, "cross": 0.25}}
    stored = {"format_version": 1, "epsilon": "Infinity", "delta": 1e-5, "teachers": 3, "noise": 0}
    Path("old.json").write_text(json.dumps(stored | {"labels": labels}), encoding="utf-8")
    found = wb.uses.load_release("old.json", public)
    assert (found.epsilon, found.labels.to_numpy().tolist()) == (math.inf, [[0.25, 0.75, 0]])


@pytest.mark.parametrize("change", ["drop", "relabel", "drop a group"])
def test_one_record_moves_one_teacher(shapes, public, networks, change, monkeypatch):
    monkeypatch.setattr(voters, "SHARPNESS", 30)  # so that a teacher that it reaches moves far
    data = wb.load_data(shapes / "train", split="train")
    train = tuple(replace(one, group="one patient") for one in data.train[:9]) + data.train[9:]
    trains = {
        "drop": train[:20] + train[21:],
        "relabel": (*train[:20], replace(train[20], label="disc"), *train[21:]),
        "drop a group": train[9:],
    }
    before, after = (
        voters.of_shards(public, model(networks["big"]), public.train, replace(data, train=one), 40)
        for one in (train, trains[change])
    )
    assert 0 < np.linalg.norm(before - after, axis=1).max() <= math.sqrt(2) / 40 + 1e-6


def test_the_students_study_holds_nothing_private(release, shapes, networks):
    private = wb.load_data(shapes / "train", unlabelled=shapes / "test")
    released = release(private=private, epsilon=50, count=12)
    use = wb.uses.private_labels(released, model(networks["big"]), model(Net()))
    assert (len(released.labels), len(use.study.data.train)) == (12, 60)
    held = cloudpickle.dumps((released, use.study.data)) + Path("release.json").read_bytes()
    assert not any(one.digest.encode() in held for one in private.samples())
    assert use.judge(use.distill(epochs=1)).table["images"].tolist() == [42]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epsilon": 0}, "above 0"),
        ({"epsilon": math.nan}, "above 0"),
        ({"delta": 1}, "between 0 and 1"),
        ({"shards": 2.5}, "whole number of shards"),
        ({"private": None}, "Give private="),
        ({"count": 2}, "each of the 3 classes"),
        ({"private": "public"}, "are private ones"),
        ({"private": "rare"}, "Only the private images have the classes 'rare disease'"),
        ({"public": "public"}, "needs public images"),
    ],
)
def test_what_would_void_the_promise_is_refused_before_anything_is_spent(
    release, shapes, settings, message
):
    shutil.copytree(shapes / "train" / "disc", "rare/rare disease")
    shutil.copytree(shapes / "train" / "cross", "rare/cross")
    with pytest.raises(wb.WorkbenchError, match=message):
        release(**settings)
    assert not Path("release.json").exists()


def test_a_teacher_counts_once(public):
    with pytest.raises(wb.WorkbenchError, match="given twice"):
        wb.uses.release_labels("release.json", public, {"a": model(Net()), "b": model(Net())})
