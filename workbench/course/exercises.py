"""Checking an exercise's answer against what is measured here and now."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from workbench.course import formulas
from workbench.course.formulas import UnansweredError
from workbench.course.predictions import reply
from workbench.distill.run import Run
from workbench.errors import unknown
from workbench.figures.cards import Card
from workbench.formulas.intervals import paired_difference, proportion
from workbench.study import Study


@dataclass(frozen=True)
class Exercise:
    fault: Callable[..., str | None]
    """What is wrong with an answer: "" if that can't be told, and None if nothing is."""
    hint: str
    moral: str


def check(exercise: str, answer: Any, *about: Any) -> Card:
    """Say whether `answer` is right, and if not, give a hint. `about` is what it was asked of."""
    if exercise not in EXERCISES:
        raise unknown("exercise", exercise, EXERCISES)
    chosen = EXERCISES[exercise]
    try:
        if answer is ...:
            raise UnansweredError
        fault = chosen.fault(answer, *about)
    except UnansweredError:
        return reply(None, "No answer yet.", f"Hint: {chosen.hint}")
    if fault is None:
        return reply(True, "Right.", chosen.moral)
    return reply(False, "Not yet.", fault or f"Hint: {chosen.hint}")


def _number(answer: Any, wanted: float, slips: dict[str, float], within: float) -> str | None:
    if not isinstance(answer, Real):
        return "Give one number."
    if math.isclose(answer, wanted, abs_tol=within):
        return None
    return next(
        (text for text, one in slips.items() if math.isclose(answer, one, abs_tol=within)), ""
    )


def _credit(answer: Any, run: Run) -> str | None:
    gain = run.gain().value
    slips = {
        "That is the gain over the start, but further training alone gives some of it.": (
            100 * run.gain("start").value
        ),
        "That is on validation, where recipes are chosen; use the test images.": (
            100 * (run.accuracy - run.control.accuracy)
        ),
        "That is a fraction; give it in points.": gain,
    }
    return _number(answer, 100 * gain, slips, 0.051)


def _better_hint(answer: Any, plain: Run) -> str | None:
    if not isinstance(answer, Run):
        return "Give the run that study.distill returns."
    hints = answer.recipe.hints
    if answer.recipe.but(hints=()) != plain.recipe:
        return "Change only the hints, or the comparison says nothing about them."
    if not hints or any(hint.method in ("attention", "fitnet", "masked") for hint in hints):
        return "Use a method other than attention, fitnet and masked."
    gain = paired_difference(*(run.hits("val")["student"].to_numpy() for run in (answer, plain)))
    if gain.low <= 0:
        return (
            f"It is {100 * gain.value:+.1f} points from no hint, which is no clear gain; try again."
        )
    return None


def _starved(answer: Any, study: Study) -> str | None:
    if not isinstance(answer, list | tuple | set):
        return "Give a list of class names."
    counts = Counter(sample.label for sample in study.data.train)
    starved = {name for name in study.classes if counts[name] < max(counts.values()) / 2}
    if wrong := [name for name in answer if name not in starved]:
        return f"{wrong[0]!r} is not one of them."
    return (
        f"So far so good; {len(starved - set(answer))} more to go."
        if starved - set(answer)
        else None
    )


def _promise(answer: Any, run: Run) -> str | None:
    found = proportion(run.hits(run.judged_on)["student"].to_numpy())
    slips = {
        "That is the measured value; on new images it will be lower half the time.": found.value
    }
    return _number(answer, found.low, slips, 0.006)


EXERCISES = {
    "soften": Exercise(
        formulas.SOFTEN,
        "divide by the temperature, take np.exp, and make each row sum to 1.",
        "It survives huge logits too, which is why the workbench works in log space.",
    ),
    "gradcam": Exercise(
        formulas.GRADCAM,
        "a channel's weight is its gradient's mean over axes (1, 2).",
        "That is all there is to it, and so a map is no finer than its layer's grid.",
    ),
    "credit": Exercise(
        _credit,
        "run.results has four rows, and two of them differ only in the teacher.",
        "That difference, with its interval, is what run.verdict reports.",
    ),
    "better hint": Exercise(
        _better_hint,
        "keep the deepest pair of layers, and try the method that matches heatmaps.",
        "A trial beside an equal run is the only proof that a hint helps.",
    ),
    "variance": Exercise(
        formulas.VARIANCE,
        "np.var takes axis= and ddof=.",
        "The workbench gets the same number without ever holding that array.",
    ),
    "js": Exercise(
        formulas.JS,
        "KL(a‖m) is the sum of a · ln(a / m), and m is the mean of a and b.",
        "Unlike KL it is symmetric, and never above ln 2.",
    ),
    "starved": Exercise(
        _starved,
        "study.class_gap() has the student's accuracy on each class.",
        "Each of them had nine training images, where the others had 300.",
    ),
    "promise": Exercise(
        _promise,
        "the report gives the student's accuracy with a 95% interval.",
        "A limit inside the interval is marked in the report, since other images could fail it.",
    ),
}
