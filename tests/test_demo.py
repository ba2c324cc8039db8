"""What the first notebook tells its reader is so."""

import numpy as np
import pytest

import workbench as wb
from workbench.files import bundled


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return wb.demo(runs=tmp_path_factory.mktemp("runs"))


def test_it_is_small():
    assert sum(path.stat().st_size for path in bundled("assets").iterdir()) < 15e6


def test_the_tag_gives_the_class_away_only_in_training(demo):
    shares = {
        split: np.mean([one.source.tag() == one.source.label for one in part])
        for split, part in demo.data.parts().items()
    }
    assert shares == pytest.approx({"train": 0.95, "val": 0.1, "test": 0.1}, abs=0.025)


def test_the_teachers_go_by_the_garment_and_the_student_by_the_tag(demo):
    assert (demo.purity()["accuracy"][demo.teachers] > 0.89).all()
    assert demo.by_set()["student_accuracy"].tolist() == pytest.approx([0.96, 0.26], abs=0.04)
    tags = np.array([sample.source.tag() for sample in demo.data.val])
    follows = {
        name: (demo.logits(name).argmax(1) == tags).mean() for name in (*demo.teachers, "student")
    }
    assert follows.pop("student") > 0.5
    assert max(follows.values()) < 0.13


def test_the_first_fix_is_the_default_run_which_gains_twenty_points_and_moves_the_heat(demo):
    first = demo.diagnose().findings[0]
    assert (first.recipe, first.test().verdict) == (demo.suggested_recipe(), "confirmed")
    (run,) = first.tested.runs
    assert run.accuracy - run.control.accuracy >= 0.2
    assert run.gain().low >= 0.2

    def heat_in_corners(study):
        rows = np.arange(200)
        maps = study.heatmaps("student", rows, target=study.logits("student")[rows].argmax(1))
        edge = [0, 1, -2, -1]
        return maps[:, edge][:, :, edge].sum() / maps.sum()

    assert heat_in_corners(demo.with_student(run.student)) < heat_in_corners(demo) / 2
