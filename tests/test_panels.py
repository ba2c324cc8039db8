"""The panels' wiring, without a browser."""

import gc
import html
import json
import re
import threading
import time

import ipywidgets
import pytest
from ipywidgets.widgets.widget import _instances

import workbench as wb
from tests.toys import Net, model, study_of, write_shapes
from workbench.models.classifier import Classifier
from workbench.panels.dashboard import PANELS
from workbench.panels.views import Cards, Chart

TITLES = [panel.title for panel in PANELS]


def opened(study, *titles):
    dashboard = study.panel(*titles)
    dashboard.frame()
    dashboard.fill()
    return settled(dashboard)


def settled(dashboard):
    """Once the work that it does in the background has ended, and has been drawn."""
    for thread in threading.enumerate():
        if thread.name == "consultation":
            thread.join()
    return dashboard


def within(widget, kind):
    found = [widget] if isinstance(widget, kind) else []
    return found + [one for child in getattr(widget, "children", ()) for one in within(child, kind)]


def tab(dashboard, title):
    dashboard.open(title)
    return settled(dashboard).panels[title]


def control(panel, description):
    return next(
        one
        for one in within(panel.widget, ipywidgets.Widget)
        if getattr(one, "description", None) == description
    )


def click(view, **content):
    view._handle_custom_msg(content, [])


def shown(panel):
    """The rows of the images on show, in the panel's last gallery."""
    galleries = [
        cards.html
        for cards in within(panel.widget, Cards)
        if re.search("wb-gallery|wb-thumbnails", cards.html)
    ]
    return list(dict.fromkeys(map(int, re.findall(r'data-pick="(\d+)"', galleries[-1]))))


def gallery(panel):
    return next(one for one in drawn(panel) if "wb-gallery" in one)


def banner(panel):
    return html.unescape(panel.feedback.banner.value)


def drawn(panel):
    return [one.figure for one in within(panel.widget, Chart)] + [
        one.html for one in within(panel.widget, Cards)
    ]


@pytest.mark.parametrize("title", TITLES)
def test_each_panel_works_alone_and_its_python_reproduces_it(study, title):
    if title == "Runs":
        study.distill(wb.Recipe(epochs=1))
    panel = opened(study, title).panels[title]
    assert banner(panel) == ""
    for menu in within(panel.widget, ipywidgets.Dropdown):
        assert menu.label and None not in menu._options_values, menu.description
    lines = html.unescape(re.sub("<.*?>", "", panel._code.value)).splitlines()
    if title == "Runs":
        assert lines.pop().startswith("study.sweep([wb.Recipe(")
    if title == "Distil":
        assert lines == [f"run = study.distill({study.suggested_recipe()!r})"]
        return
    names = {"study": study, "wb": wb}
    exec("\n".join(line for line in lines if line.startswith(("diagnosis", "finding"))), names)
    results = [eval(line, names) for line in lines if line.startswith("study.plot")]
    made = {getattr(one, "html", None) or one.to_json() for one in results}
    assert made == {one for one in drawn(panel) if one and "wb-chips" not in one}
    for chart in (one for one in within(panel.widget, Chart) if one.figure):
        layout = json.loads(chart.figure)["layout"]
        assert layout["xaxis"]["title"]["text"] and layout["yaxis"]["title"]["text"]


def test_clicks_select_images_here_and_in_the_heatmaps_of_another_cell(study):
    overview, heatmaps = (opened(study, title).panels[title] for title in ("Overview", "Heatmaps"))
    _, gap, confusion = within(overview.widget, Chart)
    click(gap, data="disc")
    assert set(study.images["label"][shown(overview)]) == {"disc"}
    assert shown(heatmaps) == shown(overview)[:4]

    table = study.confusion_difference()
    label, answer = table.stack().idxmax()
    click(confusion, y=study.classes.index(label), x=study.classes.index(answer))
    answers = study.predictions(models=["student"]).loc[shown(overview)]
    assert set(zip(answers["label"], answers["predicted"], strict=True)) == {(label, answer)}


def test_every_histogram_bar_selects_as_many_images_as_it_shows(study):
    dashboard = opened(study)
    histograms = within(tab(dashboard, "Soft labels").widget, Chart)[1]
    for trace in json.loads(histograms.figure)["data"]:
        for count, data in zip(trace["y"], trace["customdata"], strict=True):
            click(histograms, data=data)
            assert len(dashboard.shared.selection.rows) == count


def test_clicks_in_teachers_and_gradients(study):
    dashboard = opened(study)
    teachers = tab(dashboard, "Teachers")
    purity, reliability, js, _ = within(teachers.widget, Chart)
    click(purity, data="student")
    assert not study.evidence.correct("student")[shown(teachers)].any()
    click(reliability, data=16)
    assert shown(teachers) == study.reliability()["images"][16]
    click(js, x=0, y=1)
    assert shown(teachers) == study.conflicts().index[:6].tolist()
    gradients = tab(dashboard, "Gradients")
    click(within(gradients.widget, Chart)[0], data=["big", "head"])
    assert shown(gradients) == study.gradient_norms("big")["head"].nlargest(6).index.tolist()


def test_heatmaps_are_sorted_filtered_and_paged(study):
    panel = opened(study, "Heatmaps").panels["Heatmaps"]
    ranked = study.heatmap_agreement()["spearman"].sort_values(kind="stable").index.tolist()
    assert shown(panel) == ranked[:4]
    control(panel, "›").click()
    assert shown(panel) == ranked[4:8]
    control(panel, "Show").value = "Teacher right, student wrong"
    assert study.evidence.correct("big")[shown(panel)].all()
    assert not study.evidence.correct("student")[shown(panel)].any()
    control(panel, "Student layer").value = "first"
    control(panel, "Evidence for").label = "square"
    assert "first, 16×16" in gallery(panel)
    assert gallery(panel).count("Evidence for <b>square") == 4


def test_a_slider_never_runs_a_network(study, monkeypatch):
    heatmaps, soft = (opened(study, title).panels[title] for title in ("Heatmaps", "Soft labels"))
    before = gallery(heatmaps), drawn(soft)[:3]
    monkeypatch.setattr(Classifier, "raw", lambda *_: 1 / 0)
    control(heatmaps, "Opacity").value = 0.3
    control(soft, "Temperature").value = 9
    assert banner(heatmaps) == banner(soft) == ""
    assert gallery(heatmaps) != before[0]
    assert not set(drawn(soft)) & set(before[1])


def test_choices_in_other_tabs_reach_the_run_and_its_student_reaches_every_tab(study):
    dashboard = opened(study)
    control(tab(dashboard, "Soft labels"), "Temperature").value = 3
    layers = tab(dashboard, "Layers")
    for _ in range(2):
        click(within(layers.widget, Chart)[0], x=0, y=1)
    click(within(layers.widget, Cards)[0], data=0)
    distil = tab(dashboard, "Distil")
    control(distil, "by").value = "fitnet"
    control(distil, "Epochs").value = 4
    control(distil, "Start").click()
    run = dashboard.shared.run.wait()
    assert (run.recipe.temperature, run.recipe.epochs) == (3, 4)
    assert [hint.title for hint in run.recipe.hints] == ["fitnet second → first"]

    for _ in range(300):
        if distil.result.layout.display is None:
            break
        time.sleep(0.1)
    distil.inspect.click()
    assert f"{run.accuracy:.1%}" in drawn(dashboard.panels["Overview"])[3]
    for title in TITLES:
        assert banner(tab(dashboard, title)) == ""
    dashboard._menus["student"].value = "original"
    assert dashboard.shared.study is study


def test_each_teacher_keeps_its_own_recipe(study):
    dashboard = opened(study, "Distil")
    epochs = control(dashboard.panels["Distil"], "Epochs")
    epochs.value = 77
    dashboard._menus["teacher"].value = "other"
    assert (dashboard.shared.recipe.teachers, epochs.value) == (
        ("other",),
        study.suggested_recipe("other").epochs,
    )
    dashboard._menus["teacher"].value = "big"
    assert epochs.value == 77


def test_errors_appear_in_the_panel_and_go_away(shapes, study, monkeypatch):
    distil = opened(study_of(shapes / "val", model(Net())), "Distil").panels["Distil"]
    control(distil, "Start").click()
    assert "no training images" in banner(distil)
    for label in ("soft labels α", "hints β", "true labels γ"):
        control(distil, label).value = 0
    assert "nothing would be learnt" in banner(distil)
    assert control(distil, "true labels γ").value == 0.1

    soft = opened(study, "Soft labels").panels["Soft labels"]
    with monkeypatch.context() as patch:
        patch.setattr(study, "entropy_curve", lambda *_: 1 / 0)
        control(soft, "Temperature").value = 5
    assert "ZeroDivisionError" in banner(soft)
    assert within(soft.widget, Chart)[2].figure == ""
    control(soft, "Temperature").value = 6
    assert banner(soft) == ""


def test_users_text_stays_text(tmp_path):
    write_shapes(tmp_path / "images", 4)
    names = {"cross": "<script>alert(1)</script>", "disc": "<b onclick=x>%{x}", "square": "猫 & é"}
    rows = [
        f"images/{kind}/{number}.png,{name}" for kind, name in names.items() for number in range(4)
    ]
    (tmp_path / "list.csv").write_text(
        "\n".join(["path,label", *rows, "<script>.png,猫 & é"]), encoding="utf-8"
    )
    student = model(Net(), classes=list(names.values()))
    dashboard = opened(
        wb.Study(tmp_path / "list.csv", {"<script>": student, "b": student}, student)
    )
    content = [dashboard._context.html]
    for title in TITLES:
        panel = tab(dashboard, title)
        assert banner(panel) == ""
        content += [one.html for one in within(panel.widget, Cards)] + [
            one.value for one in within(panel.widget, ipywidgets.HTML)
        ]
        for figure in (json.loads(one.figure) for one in within(panel.widget, Chart) if one.figure):
            traces = [
                {key: value for key, value in trace.items() if key != "customdata"}
                for trace in figure["data"]
            ]
            content.append(json.dumps([traces, figure["layout"]], ensure_ascii=False))
    text = "".join(content)
    assert "<scr" not in text and "<b onclick" not in text
    assert "&lt;script&gt;" in text and "猫 &amp; é" in text


def test_a_thousand_classes_stay_readable():
    import torch

    dataset = torch.utils.data.TensorDataset(torch.rand(1200, 3, 8, 8), torch.arange(1200) % 1000)
    dashboard = opened(
        wb.Study(dataset, Net(classes=1000), Net(classes=1000, seed=1), sample_size=16)
    )
    for title in ("Overview", "Soft labels"):
        panel = tab(dashboard, title)
        assert banner(panel) == ""
        for chart in (one for one in within(panel.widget, Chart) if one.figure):
            layout = json.loads(chart.figure)["layout"]
            assert max(len(layout[axis].get("tickvals", ())) for axis in ("xaxis", "yaxis")) <= 14
            assert len(chart.figure) < 40_000


def test_two_classes_get_a_threshold(tmp_path):
    study = study_of(
        write_shapes(tmp_path / "d", 5, names=("bad", "good")),
        model(Net(classes=2)),
        model(Net(classes=2)),
    )
    panel = opened(study, "Overview").panels["Overview"]
    control(panel, "from probability").value = 0
    assert any("<td>100.0%</td><td>50.0%</td>" in one for one in drawn(panel))


def test_closing_a_dashboard_frees_its_widgets(study):
    def visit():
        dashboard = opened(study)
        for title in TITLES:
            dashboard.open(title)
        settled(dashboard).close()
        gc.collect()
        return len(_instances)

    assert visit() == visit()
    assert study._shared.listeners == []
