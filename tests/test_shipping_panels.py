"""Pins, and the Deploy and Report tabs."""

from pathlib import Path

from tests.test_panels import banner, click, control, drawn, gallery, opened, shown, within
from tests.test_report import facts_of, hostile_study, words_of
from workbench.panels.views import Cards, Chart


def test_an_image_pinned_in_the_gallery_reaches_the_report(study):
    heatmaps, report = (opened(study, title).panels[title] for title in ("Heatmaps", "Report"))
    row = shown(heatmaps)[1]
    cards = next(one for one in within(heatmaps.widget, Cards) if "wb-gallery" in one.html)
    click(cards, data=row, action="pin")
    before = gallery(heatmaps)
    click(cards, data=row, action="note", text='look "><b>here')
    assert "Unpin" in before == gallery(heatmaps)  # typing is not disturbed
    assert "look &#34;&gt;&lt;b&gt;here" in drawn(report)[0]

    control(report, "The student's accuracy: at least").value = "ninety"
    control(report, "Write the report").click()
    assert "such as 0.9 or 90%" in banner(report)
    control(report, "The student's accuracy: at least").value = "5 %"
    control(report, "Also write CSV tables").value = True
    control(report, "Write the report").click()
    assert banner(report) == "" and "meets every limit" in report.outcome.value
    assert 'look "><b>here' in words_of("audit.html") and Path("audit-classes.csv").is_file()

    click(cards, data=row)
    control(report, f"Explain image {row} on one page").click()
    assert 'look "><b>here' in words_of("decision.html")
    click(within(report.widget, Cards)[0], data=row, action="unpin")
    assert study.pins.empty and "Unpin" not in gallery(heatmaps)


def test_the_deploy_tab_from_timing_to_export(tmp_path, networks):
    study = hostile_study(tmp_path, networks)
    deploy = opened(study, "Deploy").panels["Deploy"]
    control(deploy, "on").value, control(deploy, "ms").value = "<b>Pi</b>", 7.5
    control(deploy, "Keep").click()
    (chart,) = within(deploy.widget, Chart)
    assert "[7.5]" in chart.figure and "&lt;b&gt;Pi" in chart.figure
    (menu := control(deploy, "Latency on")).index = 0
    assert menu.label == "this machine" and "on this machine" in chart.figure
    control(deploy, "Quantise the student, and score it").click()
    control(deploy, "Costly").value = "relu -> <i>nothing</i>"
    text = "".join(drawn(deploy))
    assert "95% interval" in text and "first.2" in text
    assert "<script>" not in text and "<i>nothing" not in text and banner(deploy) == ""
    control(deploy, "Costly").value = "relu"
    assert "'relu' needs one stand-in" in banner(deploy)

    control(deploy, "as").value = "out/small.onnx"
    control(deploy, "Export").click()
    control(opened(study, "Report").panels["Report"], "Write the report").click()
    assert facts_of("audit.html")["export agreement"] == "1.0"
