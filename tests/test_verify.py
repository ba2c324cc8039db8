"""`verify` names whatever differs."""

import gzip
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import workbench as wb
from tests.toys import Net, model, write_shapes
from workbench.files import cache_folder
from workbench.measure import head_fitting
from workbench.report import page, verification


@pytest.fixture(scope="module")
def written(shapes, networks, tmp_path_factory):
    """A study, its report, and the report's text."""
    folder = tmp_path_factory.mktemp("audit")
    study = wb.Study(shapes, model(networks["big"]), model(networks["student"]), runs=folder)
    report = study.report(folder / "audit.html", limits={"min_accuracy": 0.99}, cases=2)
    return study, report.path, report.path.read_text(encoding="utf-8")


def differences_of(study, text, resealed=False):
    """The measuring is tested apart, so this may use the cache."""
    if resealed:
        body = page.SEAL_LINE.sub("", text).rstrip("\n")
        text = f"{body}\n" + page.SEAL.format(f'"{" ".join(page.line_hashes(body))}"')
    Path("edited.html").write_text(text, encoding="utf-8", newline="")
    return verification.verify(study, page.read("edited.html")).differences


def mark(name):
    return rf'(<data data-name="{name}" data-kind="\w+" value=")([^"]*)">([^<]*)</data>'


ACCURACY = mark("accuracy of the student")


@pytest.mark.parametrize(
    ("pattern", "replacement", "resealed", "named"),
    [
        (ACCURACY, r'\1\2">99.9%</data>', False, "student was edited in the page, to '99.9%'"),
        (ACCURACY, r'\1\2">99.9%</data>', True, "student was edited in the page"),
        (ACCURACY, r'\g<1>0.999">99.9%</data>', True, "student is 99.9% in the report, and is"),
        (mark("the verdict"), r'\1pass">pass</data>', True, "is pass in the report, and is fail"),
        (mark("gap"), "+0.0", True, "gap is missing from the report"),
        ("Other pictures would", "No pictures would", False, "edited: 'No pictures would"),
        (r"<li>Pictures unlike.*\n", "", False, "Something was removed"),
        (r"base64,/9j/", "base64,/9k/", False, "edited: the picture"),
        (r"(&#34;x&#34;:\[)[\d.]+", r"\g<1>777", True, "by class is a chart of other values"),
        (r'<script type="application/json" id="seal">.*', "", False, "seal is missing"),
    ],
)
def test_an_edit_is_named(written, pattern, replacement, resealed, named):
    study, _, text = written
    (difference,) = differences_of(study, re.sub(pattern, replacement, text, count=1), resealed)
    assert named in difference


def test_windows_line_ends_are_no_edit(written):
    study, _, text = written
    assert differences_of(study, "\ufeff" + text.replace("\n", "\r\n")) == []


def test_other_weights_and_other_images_are_named(written, shapes, networks):
    study, path, _ = written
    nudged = model(Net(4))
    nudged.network.load_state_dict(networks["student"].state_dict())
    nudged.network.head.bias.data += 1e-6
    (difference,) = study.with_student(nudged).verify(path).differences
    assert difference.startswith("SHA-256 of the student's weights is")

    shutil.copytree(shapes, "copy")
    elsewhere = wb.Study("copy", {"renamed": model(networks["big"])}, model(networks["student"]))
    assert elsewhere.verify(path).ok
    shutil.copy(write_shapes(Path("new"), 1, 900) / "disc/0.png", "copy/test/disc/3.png")
    found = "\n".join(elsewhere.verify(path).differences)
    assert "changed in content or label: 'test/disc/3.png'" in found
    assert "SHA-256 of the test pictures" in found and "SHA-256 of the training" not in found


def test_teachers_are_known_by_their_weights(shapes, networks):
    teachers = {"big": model(networks["big"]), "blind": model(Net(seed=5))}
    student = model(networks["student"])
    wb.Study(shapes, teachers, student).report("audit.html", cases=1)
    assert "finding teacher-conflict" in Path("audit.html").read_text(encoding="utf-8")
    swapped = wb.Study(shapes, {"x": teachers["blind"], "y": teachers["big"]}, student)
    assert (result := swapped.verify("audit.html")).ok and not result.unchecked
    alone = wb.Study(shapes, teachers["big"], student).verify("audit.html")
    assert alone.ok and "teacher-conflict" in alone.unchecked[0]
    other = wb.Study(shapes, model(networks["other"]), student).verify("audit.html")
    assert other.differences[0].startswith("SHA-256 of the teacher's weights")


def test_it_takes_nothing_from_the_cache(shapes, networks, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))

    def opened():
        return wb.Study(shapes, model(networks["big"]), model(networks["student"]))

    opened().report("honest.html", cases=1)
    for file in cache_folder().glob("*.npz"):
        if "heatmaps" in (arrays := dict(np.load(file))):
            np.savez(file, **arrays | {"logits": arrays["logits"][:, ::-1]})
    poisoned = opened()
    poisoned.report("poisoned.html", cases=1)
    assert poisoned.verify("honest.html").ok
    assert any("accuracy of the" in one for one in poisoned.verify("poisoned.html").differences)


def test_a_head_fitted_on_another_machine_is_within_tolerance(shapes, networks, monkeypatch):
    study = wb.Study(shapes, model(networks["big"]), model(networks["student"], fit_head=True))
    study.report("audit.html", cases=2)
    fit = head_fitting.fit_linear
    monkeypatch.setattr(head_fitting, "fit_linear", lambda *a: [one * 1.003 for one in fit(*a)])
    result = study.verify("audit.html")
    assert result.differences == [] and result.close


def test_the_commands_and_what_an_auditor_may_lack(shapes, networks, command):
    toml = f"[data]\nsource = '{shapes}'\n"
    for table, name, width in (("teachers.big", "big", 12), ("student", "student", 4)):
        torch.save(networks[name].state_dict(), f"{name}.pth")
        toml += f"[{table}]\nmodel = 'tests.toys:Net'\ncheckpoint = '{name}.pth'\n"
        toml += f"arguments.width = {width}\nsize = 32\nmean = 0.5\nstd = 0.25\n"
    Path("study.toml").write_text(toml, encoding="utf-8")
    given = ("--study", "study.toml", "--trust", "tests.toys:Net")
    run = wb.load_study("study.toml", trust=given[-1]).distill(wb.Recipe(epochs=1))
    assert "Wrote a.onnx" in command("export", run.path, "a.onnx", *given)
    given += ("--run", run.path)
    limit = ("--limit", "min_accuracy=5%", "--tables", "tables", "--cases", 1)
    assert "meets every limit" in command("report", "audit.html", *given, *limit)
    assert Path("tables/audit-limits.csv").is_file()
    assert "is verified" in (printed := command("verify", "audit.html", *given))
    assert "Not checked" not in printed

    Path("a.onnx").unlink()
    printed = command("verify", "audit.html", *given, "--runs", "elsewhere")
    assert "is verified" in printed and "the runs" in printed and "'a.onnx'" in printed
    assert command("verify", "audit.html", *given[:-2]) == 1
    assert "can't be read as a report" in command("verify", "study.toml")


def test_a_report_of_format_1_still_verifies():
    stored = Path(__file__).parent / "stored" / "demo-report-1.html.gz"
    Path("old.html").write_bytes(gzip.decompress(stored.read_bytes()))
    result = verification.verify(wb.demo(), page.read("old.html"))
    assert (result.differences, result.unchecked) == ([], []) and result.matched == 297
    newer = page.read("old.html").text.replace('"format_version": 1', '"format_version": 99')
    Path("new.html").write_text(newer, encoding="utf-8")
    with pytest.raises(wb.WorkbenchError, match="newer workbench"):
        page.read("new.html")
