"""What the audit report says, and what it keeps to itself."""

import base64
import csv
import io
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps
from PIL import Image
from scipy.special import softmax
from scipy.stats import binomtest
from torch import nn

import workbench as wb
from tests.toys import CLASSES, Net, model, write_shapes
from workbench.diagnose.checks import CAUSES
from workbench.report import cases, plain_words
from workbench.report.privacy import without_paths

HOSTILE = ("<script>alert(1)<", "=cmd|' x'!A0", "猫 & <b>")


def soup_of(path):
    return BeautifulSoup(Path(path).read_text(encoding="utf-8"), "html.parser")


def facts_of(path):
    return {mark["data-name"]: mark["value"] for mark in soup_of(path).find_all("data")}


def words_of(path):
    return " ".join(soup_of(path).get_text().split())


def hostile_study(folder, networks):
    """From a manifest of absolute paths, with groups, a broken file and metadata in each photo."""
    photos = write_shapes(folder / "jane doe" / "photos", 14)
    rows = [["path", "label", "group", "split"], [photos / "lost.jpg", HOSTILE[0], "", "val"]]
    for number, file in enumerate(sorted(photos.glob("*/*.png"))):
        exif, jpeg = Image.Exif(), file.with_name(f"<img src=x>{number}.jpg")
        exif[0x013B] = "Secret Artist"
        Image.open(file).save(jpeg, quality=95, exif=exif, comment="Secret comment", xmp=b"Secret")
        label = HOSTILE[CLASSES.index(file.parent.name)]
        rows.append([jpeg, label, f"@site{number % 2}", "val" if number % 3 else "train"])
    with (manifest := folder / "hostile.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    teacher, student = (model(networks[name], classes=HOSTILE) for name in ("big", "student"))
    return wb.Study(manifest, {"</title><script>": teacher}, student)


def test_its_figures_are_those_of_the_test_split(study, shapes, networks):
    report = study.report("audit.html", limits={"min_accuracy": "1%", "max_gap": 0.0})
    facts = facts_of(report.path)
    on_test = wb.Study(
        wb.load_data(shapes / "test", split="val"),
        {"big": model(networks["big"])},
        model(networks["student"]),
    )
    labels = np.array([CLASSES.index(label) for label in on_test.images["label"]])
    theirs, ours = (softmax(on_test.logits(name), 1) for name in ("big", "student"))
    right, same = ours.argmax(1) == labels, ours.argmax(1) == theirs.argmax(1)
    for name, hits in (
        ("accuracy of the student", right),
        ("agreement", same),
        ("agreement on the class “disc”", same[labels == 1]),
    ):
        interval = binomtest(hits.sum(), len(hits)).proportion_ci(method="wilson")
        found = [float(facts[name + end]) for end in ("", ", lower end", ", upper end")]
        assert found == pytest.approx([hits.mean(), *interval])
    bins = np.split(np.argsort(ours.max(1)), 15)
    error = np.mean([abs(ours.max(1)[rows].mean() - right[rows].mean()) for rows in bins])
    assert float(facts["calibration error of the student"]) == pytest.approx(error, abs=1e-6)
    assert float(facts["pictures where they differ"]) == (~same).sum()
    assert (theirs.argmax(1) == labels).mean() > right.mean()
    assert (facts["result for min_accuracy"], facts["result for max_gap"]) == ("pass", "fail")
    assert report.verdict == facts["the verdict"] == "fail"
    assert "used for tuning" not in words_of(report.path)
    assert "1. Only the student is wrong" in words_of(report.path)
    assert report.path.stat().st_size < 10e6


def test_a_student_that_is_its_teacher_decides_alike_for_the_same_reasons(study, networks):
    twin = study.with_student(model(networks["big"]))
    report = twin.report("twin.html", limits={"min_agreement": 1, "min_heatmap_agreement": 0.99})
    facts = facts_of(report.path)
    assert (facts["whether it decides alike"], report.verdict) == ("Yes, almost always", "pass")
    assert facts["whether its reasons are alike"] == "Largely"


def test_maps_that_fail_their_check_prove_nothing():
    likeness = pd.DataFrame([{"agreement": 0.9, "agreement_low": 0.88, "chance": 0.2}])
    checks = pd.DataFrame({"verdict": ["passes", "ignores the weights"]})
    assert plain_words.same_reasons(likeness, checks) == "It can't be told"
    assert plain_words.same_reasons(likeness.assign(chance=0.89), checks[:1]) == "No"
    assert set(plain_words.CAUSES) == set(CAUSES)


def test_it_shows_the_run_and_the_export_that_made_its_student(study):
    run = study.distill(wb.Recipe(epochs=1))
    written = run.export("student.onnx")
    assert "export SHA-256" not in facts_of(study.report("before.html").path)
    facts = facts_of(study.with_student(run.student).report("after.html").path)
    assert (facts["export SHA-256"], facts["export agreement"]) == (written.sha256, "1.0")
    assert float(facts[f"run {run.path.name}, gain"]) == pytest.approx(run.gain().value)
    assert float(facts["export accuracy"]) == pytest.approx(run.test_accuracy)
    assert "made this student" in words_of("after.html")


def test_an_export_with_other_preprocessing_is_not_this_students(study, networks):
    study.with_student(model(networks["student"], mean=0, std=1)).export("stale.onnx")
    assert "export SHA-256" not in facts_of(study.report("audit.html", cases=1).path)
    with pytest.raises(wb.WorkbenchError, match="by its 'preprocessing'"):
        study.report("audit.html", exported="stale.onnx")
    with pytest.raises(wb.WorkbenchError, match="covers no exported file"):
        study.verify("audit.html", exported="stale.onnx")
    with pytest.raises(wb.WorkbenchError, match="already exists"):
        study.decision_form("audit.html", 0)


def test_a_copy_under_another_label_is_not_taken_for_the_chosen_image(shapes, networks):
    shutil.copytree(shapes / "val", "val")
    shutil.copy("val/cross/0.png", "val/disc/copy.png")
    Image.new("RGB", (3000, 3)).save("thin.png")
    study = wb.Study("val", model(networks["big"]), model(networks["student"]))
    for row in (0, study.images["path"].tolist().index("disc/copy.png")):
        study.pin(row, "this one")
        assert study.pins.index.tolist() == [row]
        text = words_of(study.decision_form("form.html", row).path)
        assert f"Labelled {study.images['label'][row]}" in text
    assert "Not labelled" in words_of(study.decision_form("form.html", "thin.png").path)


def test_pins_are_kept_and_marked_as_chosen(study, networks):
    study.pin(3, "first thought")
    study.pin(5)
    study.pin(3)
    study.pin(7, "gone")
    study.unpin(7)
    other = study.with_student(model(networks["other"]))
    assert other.pins["note"].to_dict() == {3: "first thought", 5: ""}
    text = words_of(other.report("audit.html", cases=2).path)
    assert "3. chosen" in text and "4. chosen" in text and "5. chosen" not in text
    assert "written of another student: first thought" in text
    Path("runs/pins.json").write_text("{", encoding="utf-8")
    with pytest.raises(wb.WorkbenchError, match="was left as it is"):
        study.pin(1)
    assert Path("runs/pins.json").read_text(encoding="utf-8") == "{"


def test_users_text_stays_text_and_nothing_of_the_machine_leaks(tmp_path, networks):
    study = hostile_study(tmp_path, networks)
    study.pin(0, f"</script><script>alert(2)</script> see {tmp_path}/jane doe/notes.txt")
    report = study.report("audit.html", title="<script>alert(3)</script>")
    form = study.decision_form("form.html", 0, note="<script>alert(4)</script>")
    assert "These pictures were also used for tuning" in words_of(report.path)
    assert "lost.jpg: the file is missing" in words_of(report.path)
    assert "agreement on the group “@site1”" in facts_of(report.path)
    for path, scripts in ((report.path, 4), (form.path, 2)):
        soup, raw = soup_of(path), path.read_text(encoding="utf-8")
        assert len(soup.find_all("script")) == scripts and HOSTILE[0] in soup.get_text()
        assert "jane doe" not in raw and tmp_path.name not in raw
        for image in soup.find_all("img"):
            content = base64.b64decode(image["src"].removeprefix("data:image/jpeg;base64,"))
            assert b"Secret" not in content and not Image.open(io.BytesIO(content)).getexif()
    assert study.verify(report.path).differences == []

    for file in report.save_tables("tables"):
        text = file.read_text(encoding="utf-8-sig")
        cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
        assert [cell for cell in cells if re.match(r"[=@+]|-\D", cell)] == []
        assert "jane doe" not in text
    classes = pd.read_csv("tables/audit-classes.csv")["label"]
    assert sorted(classes) == sorted([HOSTILE[0], f"'{HOSTILE[1]}", HOSTILE[2]])


def test_without_photos_nothing_of_a_picture_shows(study):
    study.report("bare.html", photos=False, cases=3)
    images = soup_of("bare.html").find_all("img")
    assert len(images) == 6 and all("heatmap" in image["alt"] for image in images)
    ramp = colormaps["inferno"](np.linspace(0, 1, 256), bytes=True)[:, :3].astype(float)
    for image in images:
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(image["src"].split(",")[1]))))
        distances = np.abs(pixels[::9, ::9].reshape(-1, 1, 3) - ramp).max(2).min(1)
        assert distances.max() < 12


def test_one_decision_on_a_new_picture(study, tmp_path):
    file = write_shapes(tmp_path / "new", 1, 900) / "disc" / "0.png"
    facts = facts_of(study.decision_form("form.html", file).path)
    chances = study.classify(file)["student"]
    assert float(facts["confidence of the student in its answer 1"]) == pytest.approx(chances.max())
    assert f"Student: {chances.idxmax()}" in words_of("form.html")
    assert study.verify("form.html", image=file).ok
    assert not study.verify("form.html", image=tmp_path / "new" / "cross" / "0.png").ok
    with pytest.raises(wb.WorkbenchError, match="give it with --image"):
        study.verify("form.html")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"limits": {"min_accuracy": 90}}, "such as 0.9 or 90%"),
        ({"limits": {"min_accuracy": "nan"}}, "such as 0.9 or 90%"),
        ({"limits": {"min_acuracy": 0.9}}, "Did you mean 'min_accuracy'"),
        ({"limits": {"min_group_accuracy": 0.5}}, "needs groups"),
        ({"limits": {"max_gap": 1}}, "such as 0.9 or 90%"),
        ({"cases": 0}, "from 1 to 200"),
        ({"exported": "absent.onnx"}, "no exported file"),
        ({"path": "audit.pdf"}, r"ending in \.html"),
        ({"path": "mine.html"}, "already exists"),
    ],
)
def test_what_is_refused(study, settings, message):
    Path("mine.html").write_text("precious", encoding="utf-8")
    with pytest.raises(wb.WorkbenchError, match=message):
        study.report(**{"path": "audit.html"} | settings)
    assert [path.read_text(encoding="utf-8") for path in Path().glob("*.*")] == ["precious"]


def test_a_network_without_a_grid_is_audited_without_heatmaps(shapes):
    flat = model(nn.Sequential(nn.Flatten(), nn.Linear(3072, 3)))
    shutil.copytree(shapes / "val", "val")
    report = wb.Study("val", model(Net()), flat).report("flat.html")
    assert "no heatmap can be drawn" in words_of(report.path)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=60), st.integers(1, 30), st.integers(0, 9))
def test_the_rule_always_draws_failures(kinds, count, seed):
    kinds = np.array(kinds)
    rows = cases.drawn(kinds, np.random.default_rng(seed).permutation(len(kinds)), count)
    assert len(rows) == len(set(rows)) == min(count, len(kinds))
    assert (kinds[rows] <= 1).any() == (kinds <= 1).any()
    assert count < 6 or set(kinds[rows]) == set(kinds)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("/home/jane/photos/a.jpg", "a.jpg"),
        (r"see C:\Users\Jane Doe\My Photos\a.jpg, please", "see a.jpg, please"),
        ("C:/Users/jane/a.jpg and '/srv/x y/b.png'", "a.jpg and 'b.png'"),
        (r"\\server\jane\a.jpg", "a.jpg"),
        ("local-dir:/home/jane/model", "local-dir:model"),
        ("../../home/jane/a.jpg", "a.jpg"),
        ("~/secret/a.jpg", "a.jpg"),
        ("/home/jane/a.jpg is like val/rose/1.jpg", "a.jpg is like val/rose/1.jpg"),
        ("/Users/j.doe/OneDrive - Acme Corp/a.jpg", "a.jpg"),
        (r"kept in /home/alice, and C:\Users\alice", "kept in ~, and ~"),
        ("in./home/alice/x.png", "in.~/x.png"),
        ("10 /s on line A/B; scratch /dent/ chip", None),
        ("val/home/1.jpg", None),
        ("AC/DC / rock / pop, 1/16 and 3/4", None),
        ("https://example.org/a/b", None),
        ("<b>a</b> and <i>b</i>", None),
    ],
)
def test_paths_lose_their_folders_and_other_text_is_kept(text, kept):
    assert without_paths(text) == (kept or text)


@given(st.text("=+-@;\t\r\n\" a1,'", max_size=8))
def test_no_spreadsheet_finds_a_formula_in_a_csv(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    wb.save_csv(pd.DataFrame({text: [text], "number": [-1.5]}, [text]), path)
    for separator in ",;\t":
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert [cell for cell in cells if re.match(r"\s*[=+@-]", cell)] in ([], ["-1.5"])
