"""What a learner is told after each slip."""

import html
import re

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.special import softmax

import workbench as wb
from tests.toys import hinted
from workbench import course
from workbench.panels.views import Cards, Chart


def said(card):
    return html.unescape(" ".join(re.sub("<.*?>", "", card.html).split()))


def naive(logits, temperature):
    powers = np.exp(logits / temperature)
    return powers / powers.sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("exercise", "answer", "reply"),
    [
        ("soften", lambda z, t: softmax(z / t, 1), "✓ Right."),
        ("soften", naive, "exp overflows"),
        ("soften", lambda z, t: softmax(z * t, 1), "divide by it"),
        ("soften", lambda z, t: softmax(z / t), "not the whole array"),
        ("soften", lambda z, t: z.sum(1), "shape (4,), and should have (4, 5)"),
        ("soften", lambda z, t: z, "✗ Not yet. Hint: divide"),
        ("soften", lambda z, t: z.foo, "raised AttributeError"),
        ("soften", lambda z, t: None, "No answer yet. Hint"),
        ("soften", lambda z, t: softmax(np.divide(z, t, out=z), 1), "✓ Right."),
        ("gradcam", lambda a, g: np.einsum("chw,c->hw", a, g.mean((1, 2))), "positive part"),
        ("gradcam", lambda a, g: (a * g).sum(0).clip(0), "HiResCAM"),
        ("variance", lambda g: np.trace(np.cov(g.T)), "✓ Right."),
        ("variance", lambda g: g.var(0).sum(), "ddof=1"),
        ("js", lambda a, b: jensenshannon(a, b) ** 2, "✓ Right."),
        ("js", jensenshannon, "square it"),
        ("js", lambda a, b: jensenshannon(a, b, 2) ** 2, "in bits"),
    ],
)
def test_a_formula(exercise, answer, reply):
    assert reply in said(course.check(exercise, answer))


def test_answers_about_runs(study):
    plain = study.distill(wb.Recipe(epochs=1))
    replies = {
        "Give one number": ("credit", "7", plain),
        "✗ Not yet. Hint": ("credit", 1000, plain),
        "measured value": ("promise", plain.test_accuracy, plain),
        "Give the run": ("better hint", plain.recipe, plain),
        "only the hints": ("better hint", study.distill(hinted("cka", epochs=2)), plain),
        "other than attention": ("better hint", plain, plain),
        "'disc' is not one": ("starved", ["disc"], study),
    }
    for reply, arguments in replies.items():
        assert reply in said(course.check(*arguments))
    useless = study.distill(
        hinted("cka", epochs=1).but(hints=hinted("cka").hints[0].but(weight=1e-9))
    )
    assert "no clear gain" in said(course.check("better hint", useless, plain))


def test_a_prediction_is_held_against_the_nearest_option_and_is_then_final():
    guess = course.Prediction("how <b>much</b>?", {"none": 0, "all": 1})
    assert said(guess.reveal(0.2)) == "Measured: none. You made no prediction."
    title, buttons = guess.frame().children[1].children
    assert "&lt;b&gt;" in title.value and buttons.value is None
    buttons.value = "all"
    assert said(guess.reveal(0.2)) == "✗ Measured: none. You predicted: all."
    assert said(guess.reveal(0.6)).startswith("✓") and buttons.disabled


def test_an_exploration_follows_its_controls_and_shows_errors(study):
    shown = course.explore(
        lambda image: study.plot.images([image]),
        study.plot.entropy,
        image=[0, 999],
        temperature=(1, 4, 0.5, 1),
    )
    shown.frame(), shown.fill()
    photo, chart = shown.views.children
    assert isinstance(photo, Cards) and isinstance(chart, Chart)
    shown.controls["temperature"].value = 2.5
    assert chart.figure == study.plot.entropy(2.5).to_json()
    shown.controls["image"].value = 999
    assert "from 0 to 41" in shown.feedback.banner.value and photo.html == chart.figure == ""


def test_a_mystery_keeps_its_secret_until_the_first_answer():
    case = course.Mystery(21)
    assert "class-order" not in case._repr_html_() + repr(case) + repr(case.study)
    assert "No answer yet" in said(case.commit(""))
    with pytest.raises(wb.WorkbenchError, match="Did you mean 'shortcut'"):
        case.commit("short cut")
    for cause in ("shortcut", "class-order"):
        assert said(case.commit(cause)).startswith(
            "✗ Planted: class-order. Your first answer was shortcut"
        )
