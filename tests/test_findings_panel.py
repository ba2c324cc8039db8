"""The findings in the Overview tab, without a browser."""

import threading
import time

import pytest

import workbench as wb
from tests.test_panels import banner, click, control, drawn, opened, settled, within
from workbench.diagnose.checks import leakage
from workbench.panels.views import Cards


def test_the_cell_returns_with_the_first_findings_while_the_rest_are_checked(monkeypatch):
    reached, go_on, families = threading.Event(), threading.Event(), leakage.families

    def held(*arguments, **settings):
        reached.set()
        assert go_on.wait(60)
        return families(*arguments, **settings)

    monkeypatch.setattr(leakage, "families", held)
    dashboard = wb.demo().panel("Overview")
    dashboard.frame()
    dashboard.fill()
    panel = dashboard.panels["Overview"]
    assert reached.wait(60)
    early = "".join(drawn(panel))
    go_on.set()
    assert "1. shortcut" in early and "Still checking leakage" in early
    settled(dashboard)
    assert "2. overfitting" in "".join(drawn(panel)) and "Still" not in "".join(drawn(panel))
    click(within(panel.widget, Cards)[1], data=1)
    assert "stronger crops" in "".join(drawn(panel))


def test_the_button_marks_the_finding():
    dashboard = opened(wb.demo(case="class-order"), "Overview")
    panel = dashboard.panels["Overview"]
    control(panel, "Test this fix").click()
    settled(dashboard)
    assert "".join(drawn(panel)).count("wb-confirmed") == 2
    assert banner(panel) == "" and not control(panel, "Test this fix").disabled


def test_stop_ends_the_run_and_gives_no_verdict():
    study = wb.demo()
    dashboard = opened(study, "Overview")
    panel = dashboard.panels["Overview"]
    control(panel, "Test this fix").click()
    while not study.stored_runs():
        time.sleep(0.02)
    control(panel, "Stop").click()
    settled(dashboard)
    assert study.stored_runs()[0].wait().state == "stopped"
    assert "confirmed" not in "".join(drawn(panel)) and banner(panel) == ""


def test_a_bad_log_shows_in_the_banner_and_the_rest_of_the_tab_stays(study, tmp_path):
    (tmp_path / "log.csv").write_text("a,b\n", encoding="utf-8")
    models = [study.evidence.model(name).model for name in ("big", "student")]
    panel = opened(wb.Study(study.data, *models, history="log.csv"), "Overview").panels["Overview"]
    assert "no header" in banner(panel)
    assert "images measured" in drawn(panel)[-1]
    with pytest.raises(wb.WorkbenchError, match="not a history"):
        wb.Study(study.data, *models, history=[1.0, 0.5])
