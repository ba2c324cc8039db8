"""A release gives away no more than it says."""

import math
from dataclasses import replace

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
from workbench.files import without_cache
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
def data(shapes, tmp_path):
    return wb.load_data(shapes, unlabelled=write_shapes(tmp_path / "public", 20, 700))


def public(data):
    return [sample for sample in data.train if sample.label is None]


def test_without_noise_it_is_the_teachers_mean(data, networks):
    teachers = [model(networks[name]) for name in ("big", "other")]
    labels = wb.uses.release_labels(data, teachers, math.inf).labels
    inputs = teachers[0].preprocessing([one.source.picture() for one in public(data)])
    wanted = np.mean([softmax(one.network(inputs).detach(), 1) for one in teachers], axis=0)
    np.testing.assert_allclose(labels.loc[[one.name for one in public(data)]], wanted, atol=1e-3)


def test_the_noise_is_as_stated_unseeded_and_drawn_once(data, networks, monkeypatch):
    monkeypatch.setattr(privacy, "nearest_distributions", lambda values: values)

    def released(epsilon):
        return wb.uses.release_labels(data, model(networks["big"]), epsilon, shards=10)

    with without_cache():
        first, again, exact = released(2), released(2), released(math.inf)
    with without_cache():
        elsewhere = released(2)
    assert first.labels.equals(again.labels) and not first.labels.equals(elsewhere.labels)
    # σ = 1.9938 per unit of sensitivity gives ε = 2 at δ = 1e-5.
    assert first.noise == pytest.approx(1.9938 * math.sqrt(2 * 60) / 10, rel=1e-3)
    assert (first.labels - exact.labels).to_numpy().std() == pytest.approx(first.noise, rel=0.3)
    assert first.epsilon_per_label < 0.25 and "ε in total: 2," in repr(first)


@pytest.mark.parametrize("change", ["drop", "relabel", "drop a group"])
def test_one_record_moves_one_teacher(data, networks, change, monkeypatch):
    monkeypatch.setattr(voters, "SHARPNESS", 30)  # so that a teacher that it reaches moves far
    grouped = tuple(replace(one, group="one patient") for one in data.train[:9])
    data = replace(data, train=grouped + data.train[9:])
    trains = {
        "drop": data.train[:20] + data.train[21:],
        "relabel": (*data.train[:20], replace(data.train[20], label="disc"), *data.train[21:]),
        "drop a group": data.train[9:],
    }
    before, after = (
        voters.of_shards(one, model(networks["big"]), public(data), 40).mean
        for one in (data, replace(data, train=trains[change]))
    )
    assert 0 < np.linalg.norm(before - after, axis=1).max() <= math.sqrt(2) / 40 + 1e-6


def test_the_students_study_holds_nothing_private(data, networks):
    backbone = model(networks["big"])
    release = wb.uses.release_labels(data, backbone, 50, shards=20, count=12)
    use = wb.uses.private_labels(release, backbone, model(Net()))
    assert (len(release.labels), len(use.study.data.train)) == (12, 60)
    held = cloudpickle.dumps((release, use.study.data))
    private = [sample for sample in data.train if sample.label is not None]
    assert not any(one.digest.encode() in held or one.name.encode() in held for one in private)
    assert use.judge(use.distill(epochs=1)).table["images"].tolist() == [30]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epsilon": 0}, "above 0"),
        ({"epsilon": math.nan}, "above 0"),
        ({"delta": 1}, "between 0 and 1"),
        ({"shards": 4}, "one backbone"),
        ({}, "given twice"),
    ],
)
def test_what_would_void_the_promise_is_refused(data, settings, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.uses.release_labels(data, {"a": model(Net()), "b": model(Net())}, **settings)


def test_it_needs_public_images(shapes):
    with pytest.raises(wb.WorkbenchError, match="needs public images"):
        wb.uses.release_labels(shapes, model(Net()), shards=4)
