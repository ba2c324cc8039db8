"""Recipes, their files, their schedules and their batches."""

import math
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.toys import hinted
from workbench.data.views import batch_order, diversified
from workbench.distill import schedules
from workbench.distill.batches import Stream, rendered_ahead
from workbench.distill.job import materials_for, plan_of
from workbench.measure import team

HINT = {"teacher_layer": "a", "student_layer": "b"}
EVERYTHING = wb.Recipe(
    teachers=["it's", "猫"], mixing="consensus", soft_loss="dkd", standardise=True, clip_norm=1,
    hints=[wb.Hint(**HINT, method="masked", pooled=True, options={"sigmoid": 0.7})], mixup=0.2,
)  # fmt: skip


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"temperature": 0}, "temperature: Input should be greater than 0"),
        ({"temperature": float("nan")}, "finite"),
        ({"epoch": 3}, "epoch: there is no such setting"),
        ({"soft_weight": 0, "task_weight": 0}, "nothing would be learnt"),
        ({"hints": [HINT | {"method": "fitnets"}]}, "Did you mean 'fitnet'"),
        ({"soft_loss": "dk"}, "Did you mean 'dkd'"),
        ({"hints": [HINT], "mixup": 0.2}, "can't go with the spatial hint attention a → b"),
        ({"hints": [HINT | {"pooled": True}]}, "can't be pooled"),
        ({"plateau_rule": True}, "needs a hint"),
        ({"kl_early_stop": True, "soft_weight": 0}, "only while soft labels"),
    ],
)
def test_recipes_are_validated(settings, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.Recipe(**settings)


def test_a_recipe_survives_its_repr_and_its_file():
    assert eval(repr(EVERYTHING)) == EVERYTHING
    EVERYTHING.save("recipe.toml")
    assert wb.Recipe.read("recipe.toml") == EVERYTHING
    with pytest.raises(wb.WorkbenchError, match="left as it is"):
        wb.Recipe().save("recipe.toml")
    Path("typed.toml").write_bytes(b'\xef\xbb\xbftemperature = 2\r\nteachers = "big"\r\n')
    assert wb.Recipe.read("typed.toml") == wb.Recipe(temperature=2, teachers=["big"])
    for content, message in ((b"format_version = 2", "newer workbench"), (b"", "is empty")):
        Path("other.toml").write_bytes(content)
        with pytest.raises(wb.WorkbenchError, match=message):
            wb.Recipe.read("other.toml")


def test_varied_gives_every_combination():
    found = wb.Recipe().varied(temperature=[1, 2], teachers=["a", ["a", "b"]])
    assert [(one.temperature, one.teachers) for one in found] == [
        (1, ("a",)), (1, ("a", "b")), (2, ("a",)), (2, ("a", "b")),
    ]  # fmt: skip
    with pytest.raises(wb.WorkbenchError, match="give a list"):
        wb.Recipe().varied(temperature=2)


def phase(progress, history=(), **settings):
    return astuple(schedules.phase_at(wb.Recipe(**settings), progress, 0.9, history))


def test_staged_temperature_and_confidence_weights():
    found = [phase(at, temperature_schedule="staged")[3] for at in (0, 0.3, 0.5, 0.6999, 0.7, 0.99)]
    assert found == pytest.approx([8, 8, 5.5, 3, 2, 2], abs=0.01)
    assert phase(0, weight_schedule="confidence") == pytest.approx((0.77, 0.12, 0.2, 4))


def test_four_stages():
    settings = {"weight_schedule": "four-stage", "learning_rate": 1}
    assert [phase(at, **settings) for at in (0.19, 0.2, 0.5)] == [
        (0, 0, 1, 4),
        (0, 1, 0, 4),
        (1, 0, 0.5, None),
    ]
    assert phase(0.7, **settings) == phase(0, weight_schedule="confidence")
    recipe = wb.Recipe(**settings)
    assert [schedules.clip_norm(recipe, at) for at in (0.69, 0.7)] == [math.inf, 2]
    assert [schedules.learning_rate(recipe, at, 0) for at in (0.3, 0.7, 0.85, 1)] == pytest.approx(
        [1, 1, 0.55, 0.1]
    )


def test_windows_are_five_epochs_or_a_like_share():
    assert [schedules.window(wb.Recipe(epochs=n)) for n in (3, 20, 30, 50, 300)] == [2, 2, 3, 5, 5]


def test_feedback_weights():
    def alpha(*accuracies):
        history = [{"accuracy": value} for value in np.repeat(accuracies, 5)[:-4]]
        soft, _, task, _ = phase(0, history, weight_schedule="feedback", epochs=100)
        assert soft + task == pytest.approx(1)
        return soft

    assert [alpha(0.5), alpha(0.5, 0.504), alpha(0.5, 0.502), alpha(0.5, 0.5)] == [
        0.3,
        0.25,
        0.3,
        0.35,
    ]
    assert (alpha(*[0.5] * 20), alpha(*np.arange(20) / 20)) == (1, 0)


def test_the_kl_stop_needs_a_whole_window_of_stalls_with_soft_labels():
    def stops(*falls, soft=1):
        history = [{"kl": kl, "soft_weight": soft} for kl in 1 - np.cumsum([0, *falls])]
        return schedules.stops_early(wb.Recipe(kl_early_stop=True, epochs=50), history)

    assert stops(0.1, 0, -1, 0.0009, 0, 0)
    assert not (stops(0, 0, 0, 0) or stops(0, 0, 0.002, 0, 0) or stops(0, 0, 0, 0, 0, soft=0))


def test_each_plateau_needs_a_fresh_window():
    def count(*losses, weight=1):
        history = [{"hint_loss": loss, "hint_weight": weight} for loss in losses]
        return schedules.plateaus(hinted(plateau_rule=True), history)

    assert [count(*[1] * n) for n in range(1, 6)] == [0, 0, 1, 1, 2]
    assert count(1, 0.9, 0.8, 0.7) == count(1, 1, 1, weight=0) == 0


@given(
    st.lists(st.sampled_from([0] * 20 + [1, 2, 3, -1]), min_size=4, max_size=80), st.integers(3, 9)
)
def test_diverse_batches_keep_every_image_and_hold_three_classes(labels, size):
    labels = np.array(labels)
    order = batch_order(len(labels), size, 0, 1)
    for plain, rows in zip(order, diversified(order, labels, 0, 1), strict=True):
        assert rows[: len(plain)].tolist() == plain.tolist()
        assert len(set(labels[rows]) - {-1}) >= min(3, len(set(labels) - {-1}))


def stream_of(study, **settings):
    plan = plan_of(study.evidence, wb.Recipe(**settings))
    return Stream(materials_for(study.evidence, [plan]), plan.recipe)


@pytest.mark.parametrize("loss", [{"soft_loss": "dist"}, {"hints": hinted("cka").hints}])
def test_a_loss_that_compares_images_needs_three_in_each_process(study, loss, monkeypatch):
    with pytest.raises(wb.WorkbenchError, match="batch_size must be 3 or more"):
        wb.Recipe(batch_size=2, **loss)
    small, enough = (stream_of(study, batch_size=size, **loss) for size in (5, 6))
    per_image = stream_of(study, batch_size=4)
    monkeypatch.setattr(team, "size", lambda: 2)
    monkeypatch.setattr(team, "rank", lambda: 0)
    with pytest.raises(wb.WorkbenchError, match=r"needs 3 or more .* would get 2"):
        next(small.epoch(1))
    assert [len(next(one.epoch(1)).places) for one in (enough, per_image)] == [3, 2]


def test_mixup_mixes_pictures_and_labels_alike(study):
    plain, mixed = (next(stream_of(study, mixup=alpha).epoch(1)) for alpha in (0, 4))
    assert 0.5 <= mixed.share < 1
    for part in ("inputs", "label_weights"):
        own = getattr(plain.lesson(), part)
        torch.testing.assert_close(
            getattr(mixed.lesson(), part), mixed.share * own + (1 - mixed.share) * own.roll(1, 0)
        )
    assert mixed.key != plain.key


def test_batches_rendered_in_threads_are_the_same_batches(study):
    stream = stream_of(study, batch_size=8)
    for ahead, plain in zip(
        rendered_ahead(stream.epoch(2), ["student"], 3), stream.epoch(2), strict=True
    ):
        assert torch.equal(ahead.inputs("student"), plain.inputs("student"))
