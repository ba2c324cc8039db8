from pathlib import Path

import pytest
import timm
import torch

import workbench as wb
from tests.test_panels import banner, control, within
from workbench.panels.views import Cards


@pytest.fixture
def form(few):
    torch.save(timm.create_model("test_resnet", num_classes=3).state_dict(), "mine.pth")
    form = wb.new_study()
    form.frame()
    form.data.text.value = f'"{few}"'
    for fields in (form.teachers[0], form.student):
        fields.name.value, fields.checkpoint.text.value = "test_resnet", "mine.pth"
    form.student.settings["size"].value = "48 x 64"
    form.student.settings["classes"].value = "square, disc, cross"
    return form


def test_preview_open_and_save(form):
    control(form, "Preview").click()
    page = "".join(cards.html for cards in within(form.widget, Cards))
    assert page.count("<img") == 10
    assert "48×64" in page and "<td>disc</td><td>4</td><td>2</td>" in page

    control(form, "Open the study").click()
    control(form, "Save as").click()
    assert banner(form) == ""
    assert form.study.inputs("student", [0]).shape == (1, 3, 48, 64)
    assert (wb.load_study("study.toml").logits("student") == form.study.logits("student")).all()


def test_saving_never_overwrites(form):
    Path("study.toml").write_text("mine", encoding="utf-8")
    control(form, "Save as").click()
    assert "already exists" in banner(form)
    assert Path("study.toml").read_text(encoding="utf-8") == "mine"


def test_browsing(form, few):
    form.data.browse.value = True
    assert [label for label, _ in form.data.listing.options][1:] == ["train/", "val/"]
    form.data.listing.label = "val/"
    assert form.data.value == str(few / "val")
    assert form.data.listing.options[1][0] == "cross/"


def test_mistakes_show_in_the_form(form):
    form.student.settings["mean"].value = "a half"
    control(form, "Preview").click()
    assert "'a half' is not numbers" in banner(form)
    form.student.settings["mean"].value, form.student.name.value = "", "resnet18"
    control(form, "Open the study").click()
    assert "doesn't fit resnet18" in banner(form)
