"""Each loss and hint against a worked value, torchdistill, or a plain loop."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from scipy.spatial.distance import jensenshannon
from torch import nn
from torchdistill.losses import mid_level as peer

import workbench as wb
from workbench.distill.hints import HINT_METHODS
from workbench.distill.hints.base import on_one_grid
from workbench.distill.losses import SOFT_LOSSES
from workbench.distill.objective import Lesson, Objective, label_weights
from workbench.distill.schedules import phase_at
from workbench.distill.soft_targets import SoftTargets
from workbench.formulas.cam import attention
from workbench.formulas.distributions import consensus_weights

TEACHER, STUDENT = torch.tensor([[5.2, 0.3, 1.8]]), torch.tensor([[2.0, 1.0, 0.5]])
seeds = st.integers(0, 999)


def random(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def terms(student, teachers, labels=None, **settings):
    """`teachers` is images × classes, or teachers × views × images × classes."""
    teachers = teachers if teachers.ndim == 4 else teachers[None, None]
    labels = torch.zeros(len(student), dtype=int) if labels is None else labels
    recipe = wb.Recipe(teachers=list("abcde"[: len(teachers)]), **settings)
    soft = SoftTargets(recipe, dict(zip(recipe.teachers, teachers[:, 0].numpy(), strict=True)))
    lesson = Lesson(None, labels, label_weights(labels, student.shape[1]), teachers)
    return Objective(soft, ())._terms(student, [], lesson, phase_at(recipe, 0, 1).temperature)


def soft(*arguments, **settings):
    return terms(*arguments, **settings)["soft"].item()


def test_worked_values():
    assert soft(STUDENT, TEACHER, temperature=4) == pytest.approx(1.2043, abs=5e-5)
    assert soft(STUDENT, TEACHER, temperature=4, standardise=True) == pytest.approx(
        0.1116, abs=5e-5
    )
    assert soft(STUDENT, TEACHER, temperature_schedule="per-sample") == pytest.approx(
        soft(STUDENT, TEACHER, temperature=2.6649), abs=2e-5
    )
    three = torch.tensor([[0.65, 0.35], [0.42, 0.58], [0.51, 0.49]]).log()[:, None]
    assert consensus_weights(three, 1)[:, 0].tolist() == pytest.approx(
        [0.3317, 0.3327, 0.3355], abs=6e-5
    )


@given(seeds, st.floats(0.5, 8))
def test_soft_label_losses_equal_torchdistills(seed, temperature):
    """Its `alpha` weighs the labels, and without them it leaves out T²."""
    student, teacher = 3 * random(seed, 2, 6, 5)
    labels, place = torch.arange(6) % 5, (".", "output", ".", "output")
    given = ({".": {"output": student}}, {".": {"output": teacher}}, labels)
    for standardise, theirs in ((False, peer.KDLoss), (True, peer.LogitStdKDLoss)):
        ours = terms(student, teacher, labels, temperature=temperature, standardise=standardise)
        torch.testing.assert_close(
            0.9 * ours["soft"] + 0.1 * ours["task"],
            theirs(*place, temperature, alpha=0.1)(*given),
            rtol=1e-4,
            atol=1e-5,
        )
    expected = peer.DISTLoss(*place, tau=temperature)(*given).item()
    assert soft(student, teacher, temperature=temperature, soft_loss="dist") == pytest.approx(
        expected, rel=1e-4
    )


@given(seeds)
def test_attention_equals_torchdistills_times_the_cells(seed):
    student, teacher = random(seed, 4, 3, 5, 6), random(seed + 1, 4, 7, 5, 6)
    ours = HINT_METHODS["attention"](1, 1)(attention(student)[:, None], attention(teacher)[:, None])
    torch.testing.assert_close(ours, 30 * peer.ATLoss({}).compute_at_loss(student, teacher))


@given(seeds, st.integers(2, 6))
def test_dkd_equals_its_definition_and_takes_the_teachers_answer_for_a_missing_label(seed, classes):
    student, teacher = 3 * random(seed, 2, 4, classes)
    labels, expected = torch.tensor([0, 1, -1, classes - 1]), []
    for q, p, label in zip(
        *special.softmax(np.float64([student, teacher]) / 2, -1), labels, strict=True
    ):
        true = int(label) if label >= 0 else p.argmax()
        sides = stats.entropy([p[true], 1 - p[true]], [q[true], 1 - q[true]])
        expected.append(4 * (sides + 8 * stats.entropy(np.delete(p, true), np.delete(q, true))))
    assert soft(student, teacher, labels, temperature=2, soft_loss="dkd") == pytest.approx(
        np.mean(expected), rel=1e-3, abs=1e-5
    )


@pytest.mark.parametrize("loss", SOFT_LOSSES)
@pytest.mark.parametrize("standardise", [False, True])
def test_extreme_logits_give_finite_losses_and_gradients(loss, standardise):
    student = torch.tensor([[120.0, -80, 210], [0, 0, 0]], requires_grad=True)
    teacher = torch.tensor([[-300.0, 200, 0], [5, 5, 5]])
    value = terms(student, teacher, temperature=1, soft_loss=loss, standardise=standardise)["soft"]
    value.backward()
    assert value.isfinite() and student.grad.isfinite().all()


def test_standardising_two_classes_keeps_confidence():
    teacher = torch.tensor([[4.0, -4], [0.5, -0.5]])
    scale = teacher.var(1).mean().sqrt()
    assert soft(teacher.flip(0), teacher, standardise=True) == pytest.approx(
        soft(teacher.flip(0) / scale, teacher / scale), rel=1e-4
    )
    assert soft(teacher.flip(0), teacher, standardise=True) > 0.1


@given(seeds, st.sampled_from(["mean", "consensus"]))
def test_teachers_and_views_are_mixed_as_probabilities(seed, mixing):
    student, teachers = random(seed, 1, 4), 3 * random(seed + 1, 3, 5, 1, 4)
    plain, softened = (
        special.softmax(np.float64(teachers[:, :, 0]) / t, -1).mean(1) for t in (1, 3)
    )
    apart = [
        sum(jensenshannon(a, b) ** 2 for b in plain if b is not a and (a != b).any()) / 2
        for a in plain
    ]
    weights = special.softmax(-7 * np.array(apart) * (mixing == "consensus"))
    expected = 9 * stats.entropy(weights @ softened, special.softmax(student[0].numpy() / 3))
    found = soft(student, teachers, temperature=3, mixing=mixing, consensus_strength=7)
    assert found == pytest.approx(expected, rel=1e-3, abs=1e-5)


def test_the_task_loss_is_a_mean_over_the_labelled_images():
    logits, labels = random(0, 5, 3), torch.tensor([2, -1, 0, -1, -1])
    expected = nn.functional.cross_entropy(logits[[0, 2]], labels[[0, 2]])
    torch.testing.assert_close(terms(logits, logits, labels)["task"], expected)
    assert terms(logits, logits, torch.full((5,), -1))["task"] == 0


@given(seeds)
def test_grids_are_averaged_as_adaptive_pooling_does(seed):
    fine, coarse = random(seed, 2, 3, 7, 4), random(seed, 2, 5, 3, 9)
    for found, given_grid in zip(on_one_grid(fine, coarse), (fine, coarse), strict=True):
        torch.testing.assert_close(found, nn.functional.adaptive_avg_pool2d(given_grid, (3, 4)))


def test_a_fitted_projector_recovers_a_linear_map():
    ours = random(0, 16, 6, 4, 4) + 2
    theirs = nn.functional.conv2d(ours, random(1, 10, 6, 1, 1))
    hint = HINT_METHODS["fitnet"](6, 10)
    hint.fit(ours, theirs)
    for mode in (hint.eval, hint.train):
        assert mode()(ours, theirs) < 0.005 * theirs.var()


@pytest.mark.parametrize(
    ("options", "share"), [({}, 0.05), ({"sigmoid": 0.7}, stats.norm.sf(special.logit(0.7)))]
)
def test_masked_counts_only_the_teachers_strongest_activations(options, share):
    ours, theirs = random(0, 2, 32, 8, 6, 6)
    hint = HINT_METHODS["masked"](8, 8, **options)
    hint.fit(ours, theirs)
    mask = theirs.sigmoid() > 0.7 if options else theirs > theirs.quantile(0.95)
    assert mask.double().mean() == pytest.approx(share, abs=0.01)
    torch.testing.assert_close(hint.compare(ours, theirs), ((ours - theirs)[mask] ** 2).mean())


@given(seeds)
def test_window_equals_a_loop(seed):
    ours, theirs = random(seed, 2, 3, 1, 9, 8) ** 4
    per_image = []
    for a, b in zip(ours[:, 0].numpy(), theirs[:, 0].numpy(), strict=True):
        a, b = ((one - one.min()) / np.ptp(one) for one in (a, b))
        near = [
            a[max(0, y - 2) : y + 3, max(0, x - 2) : x + 3].max() for y, x in np.argwhere(b > 0.8)
        ]
        per_image.append(np.maximum(0, 0.6 - np.array(near)).mean())
    assert HINT_METHODS["window"](1, 1)(ours, theirs).item() == pytest.approx(
        np.mean(per_image), abs=1e-6
    )


def test_gradcam_is_kl_from_the_teacher_and_skips_its_empty_maps():
    ours, theirs = random(0, 2, 3, 1, 4, 4).relu()
    theirs[1] = 0
    q, p = (0.99 * m[[0, 2]].flatten(1) / m[[0, 2]].sum((2, 3)) + 0.01 / 16 for m in (ours, theirs))
    expected = stats.entropy(p, q, axis=1).sum() / 3
    assert HINT_METHODS["gradcam"](1, 1)(ours, theirs).item() == pytest.approx(expected, rel=1e-4)


def test_correlation_equals_a_loop():
    ours, theirs = random(0, 2, 1, 2, 4, 5)
    theirs[0, 1] = 3
    windows = [
        (slice(max(0, y - 1), y + 2), slice(max(0, x - 1), x + 2))
        for y in range(4)
        for x in range(5)
    ]
    pearson = [
        stats.pearsonr(ours[0, 0][one].flatten(), theirs[0, 0][one].flatten())[0] for one in windows
    ]
    found = HINT_METHODS["correlation"](2, 2).compare(ours, theirs).item()
    assert found == pytest.approx(1 - np.mean(pearson), abs=1e-4)


@given(seeds)
def test_cka_equals_its_feature_space_form(seed):
    ours, theirs = random(seed, 8, 3, 2, 2) + 1, random(seed + 1, 8, 5, 3, 3)
    x, y = ((one - one.mean(0)).flatten(1) for one in (ours, theirs))
    expected = (x.T @ y).norm() ** 2 / ((x.T @ x).norm() * (y.T @ y).norm())
    torch.testing.assert_close(HINT_METHODS["cka"](3, 5)(ours, theirs), 1 - expected)
