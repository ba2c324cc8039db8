"""The manual's examples run, and its links lead somewhere."""

import re
import shutil
import tomllib
from pathlib import Path

import pytest
import timm
import torch

import workbench as wb
from tests.toys import Net, everything, labels_of, model, pretrained, write_shapes
from workbench.distill.hints import HINT_METHODS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_examples_of_own_models_and_data_run(few, tmp_path, monkeypatch):
    page = "own-models-and-data.md"
    pretrained("mobilenetv3_small_100.lamb_in1k")
    for split, count, seed in (("train", 4, 0), ("val", 2, 100)):
        write_shapes(tmp_path / "photos" / split, count, seed, masks=tmp_path / "masks" / split)
    for name in ("held_out", "more_photos", "night_photos"):
        shutil.copytree(few / "val", name)
    torch.save(timm.create_model("resnet18", num_classes=3).state_dict(), "teacher.pth")
    Path("networks.py").write_text("from tests.toys import Net as small", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    for name, language in (("manifest.csv", "csv"), ("study.toml", "toml")):
        Path(name).write_text(blocks(page, language)[0], encoding="utf-8")

    names = {}
    for example in blocks(page, "python"):
        exec(example, names)
    assert isinstance(names["study"], wb.Study)
    assert names["study"].by_set().index.tolist() == ["training", "validation", "night"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    text = page.read_text(encoding="utf-8")
    assert text.startswith("# ")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        file = page.parent / target if target else page
        assert file.is_file(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
            ]


@pytest.mark.parametrize("page", ["recipes.md", "runs.md", "scaling-out.md"])
def test_the_examples_of_training_run(page, study, networks, unregistered):
    names = {"study": study, "teacher": networks["big"], "student": Net(4)}
    names |= {"images": study.inputs("student", everything(study)), "labels": labels_of(study)}
    for example in blocks(page, "python"):
        exec(example, names)
    assert names["loss"].terms if "loss" in names else names["run"].state == "finished"
    for example in blocks(page, "toml"):
        assert wb.Recipe(**tomllib.loads(example)).hints


@pytest.mark.parametrize("page", ["audits.md", "deployment.md"])
def test_the_examples_of_shipping_run(page, study):
    names = {"study": study, "wb": wb}
    for example in blocks(page, "python"):
        exec(example, names)
    assert names["written"].path.is_file()


def test_the_examples_of_further_uses_run(study, shapes, networks, tmp_path):
    shutil.copytree(shapes / "train", "patients")
    shutil.copytree(shapes / "val", "held_out")
    write_shapes(tmp_path / "public", 8, 700)
    names = {"study": study, "backbone": model(networks["big"]), "student": model(Net(4))}
    for example in blocks("further-uses.md", "python"):
        exec(example, names)
    assert names["use"].study.data == names["release"].data


def test_the_examples_of_diagnosis_run():
    names = {}
    exec(blocks("diagnosis.md", "python")[0], names)
    assert names["result"].verdict == "confirmed"
    Path("log.csv").write_text(blocks("diagnosis.md", "csv")[0], encoding="utf-8")
    (found,) = names["fixed"].diagnose(history="log.csv").findings
    assert found.cause == "hint-dominates"


def test_every_setting_preset_and_call_is_in_the_manual():
    manual = " ".join(page.read_text(encoding="utf-8") for page in PAGES)
    public = [name for name in dir(wb.Study) if not name.startswith("_") and name != "data"]
    names = [*wb.__all__, *wb.Recipe.model_fields, *wb.PRESETS, *HINT_METHODS, *public]
    names += [name for name in wb.uses.__all__ if name.islower()]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", manual)] == []
