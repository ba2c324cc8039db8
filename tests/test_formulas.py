import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats
from scipy.spatial.distance import jensenshannon

from tests import oracles
from workbench.formulas import maps
from workbench.formulas.calibration import calibration_error
from workbench.formulas.cka import cka, signature
from workbench.formulas.distributions import entropy, js_divergence, kl_divergence, log_soft_labels
from workbench.formulas.intervals import paired_difference, proportion

WHOLE = np.array([[0.0, 0.0, 1.0, 1.0]])
seeds = st.integers(0, 10_000)


def logits(reach):
    return arrays(np.float64, (2, 5), elements=st.floats(-reach, reach))


def log(*values):
    return torch.tensor(values).log()


def test_worked_examples():
    teacher = torch.tensor([[5.2, 0.3, 1.8]])
    assert log_soft_labels(teacher, 4).exp()[0].tolist() == pytest.approx(
        [0.5810, 0.1707, 0.2483], abs=5e-5
    )
    assert entropy(log(0.05, 0.12, 0.78, 0.05)) == pytest.approx(0.7478, abs=5e-5)
    assert js_divergence(log(0.65, 0.35), log(0.42, 0.58)) == pytest.approx(0.02683, abs=5e-6)


@given(logits(20), st.floats(0.5, 20))
def test_entropy_kl_and_js_equal_scipys(values, temperature):
    p, q = special.softmax(values / temperature, axis=1)
    log_p, log_q = log_soft_labels(torch.tensor(values), temperature)
    assert entropy(log_p) == pytest.approx(stats.entropy(p), abs=1e-9)
    assert kl_divergence(log_p, log_q) == pytest.approx(stats.entropy(p, q), abs=1e-9)
    middle = (p + q) / 2
    assert js_divergence(log_p, log_q) == pytest.approx(
        (stats.entropy(p, middle) + stats.entropy(q, middle)) / 2, abs=1e-9
    )


def test_js_is_the_square_of_scipys_distance():
    assert js_divergence(log(0.9, 0.1), log(0.2, 0.8)) == pytest.approx(
        jensenshannon([0.9, 0.1], [0.2, 0.8]) ** 2, abs=1e-6
    )


@given(logits(300))
def test_extreme_logits_stay_finite_and_in_range(values):
    first, second = log_soft_labels(torch.tensor(values, dtype=torch.float32))
    assert 0 <= js_divergence(first, second) <= math.log(2) + 1e-7
    assert js_divergence(first, first) < 1e-6
    assert 0 <= entropy(first) <= math.log(5) + 1e-6
    assert kl_divergence(first, second).isfinite()


@given(logits(20), st.floats(0.5, 10), st.floats(1, 4))
def test_entropy_rises_with_temperature(values, temperature, factor):
    cool, warm = (
        entropy(log_soft_labels(torch.tensor(values), t))
        for t in (temperature, temperature * factor)
    )
    assert (warm >= cool - 1e-9).all()


def signatures(features, groups):
    return torch.cat([signature(features[rows] @ features[rows].T) for rows in groups])[None]


@given(seeds, st.integers(4, 12))
def test_cka_equals_the_direct_estimate_and_ignores_rotation_scale_and_shift(seed, size):
    random = np.random.default_rng(seed)
    x = random.normal(size=(3 * size, 7))
    y = x @ random.normal(size=(7, 4)) + random.normal(size=(3 * size, 4))
    groups = np.split(np.arange(3 * size), 3)
    moved = 3 * x @ stats.ortho_group.rvs(7, random_state=seed) + 5
    for first in (x, moved):
        found = cka(signatures(torch.tensor(first), groups), signatures(torch.tensor(y), groups))
        assert found.item() == pytest.approx(oracles.cka(x, y, groups), abs=1e-8)


def test_cka_of_independent_wide_features_is_near_zero():
    x, y = torch.randn(2, 512, 2000, generator=torch.Generator().manual_seed(0))
    groups = np.split(np.arange(512), 32)
    assert abs(cka(signatures(x, groups), signatures(y, groups)).item()) < 0.05


def test_calibration_error_uses_fifteen_equal_bins():
    random = np.random.default_rng(0)
    confidence, correct = np.sort(random.random(150)), random.random(150) < 0.6
    expected = np.abs(confidence.reshape(15, 10).mean(1) - correct.reshape(15, 10).mean(1)).mean()
    shuffle = random.permutation(150)
    assert calibration_error(confidence[shuffle], correct[shuffle]) == pytest.approx(expected)


@given(arrays(bool, st.integers(1, 200)))
def test_accuracy_interval_is_wilsons(hits):
    expected = stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    found = proportion(hits)
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high), abs=1e-9)


def test_paired_interval_covers_the_truth_95_times_in_100():
    draws = np.random.default_rng(0).choice(3, (2000, 150), p=[0.12, 0.04, 0.84])
    found = [paired_difference(draw != 1, draw != 0) for draw in draws]
    assert 0.935 < np.mean([one.low <= 0.08 <= one.high for one in found]) < 0.975


@given(seeds)
def test_map_scores_equal_direct_computations(seed):
    a, b = np.random.default_rng(seed).normal(0.3, 1, (2, 1, 5, 8)).clip(0)
    assert maps.spearman(a, b)[0] == pytest.approx(stats.spearmanr(a.ravel(), b.ravel()).statistic)
    top_a, top_b = (set(np.argsort(one.ravel())[-8:]) for one in (a, b))
    assert maps.top_overlap(a, b)[0] == pytest.approx(len(top_a & top_b) / len(top_a | top_b))


def test_an_empty_map_has_no_score():
    empty, full = np.zeros((1, 4, 4)), np.arange(16.0).reshape(1, 4, 4)
    scores = [
        maps.spearman(empty, full),
        maps.top_overlap(empty, full),
        maps.share_inside(empty, full),
    ]
    assert np.isnan(scores).all()


@given(seeds)
def test_resampling_equals_torchs_bilinear_interpolation(seed):
    values = np.random.default_rng(seed).random((1, 4, 6))
    large = torch.nn.functional.interpolate(torch.tensor(values)[None], (16, 24), mode="bilinear")[
        0
    ].numpy()
    part = np.array([[0.25, 0.5, 1.0, 1.0]])
    np.testing.assert_allclose(
        maps.resample(values, WHOLE, part, (8, 18)), large[:, 8:, 6:], atol=1e-7
    )
    np.testing.assert_array_equal(maps.resample(values, part, part, (4, 6)), values)
