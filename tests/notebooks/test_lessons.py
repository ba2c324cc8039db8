"""Each lesson runs, shows what its prose says, and accepts its own solution."""

import pytest

from tests.notebooks.running import NAMES, replies, run

LESSONS = [name for name in NAMES if name.startswith("course/")]
OUTCOMES = {
    "soft_labels": "pullover",
    "heatmaps": "about 0.5",
    "first_distillation": "nearly none",
    "hints": "the deepest (stage4 → stage4)",
    "gradients": "above",
    "teachers": "C",
    "mysteries": "about 80%",
    "shipping": "hardly any",
}


@pytest.mark.parametrize(("name", "claims"), list(zip(LESSONS, OUTCOMES, strict=True)))
def test_a_lesson(name, claims, tmp_path):
    cells = run(name, tmp_path, claims)
    assert replies(cells, ".reveal(") == [("open", f"Measured: {OUTCOMES[claims]}.")]
    assert replies(cells, "course.check(") == [("open", "No answer yet."), ("pass", "✓ Right.")]
    assert any("course.explore(" in cell.source for cell in cells)
