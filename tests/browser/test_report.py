"""The report as an auditor meets it: offline, in a browser, and on paper."""

import io

import pytest
from pypdf import PdfReader

import workbench as wb
from tests.browser.jupyterlab import CHROMIUM, browsing
from tests.test_report import HOSTILE, hostile_study
from tests.toys import require
from workbench.report.limits import LIMITS
from workbench.report.writing import LONGEST_NOTE, LONGEST_TITLE


@pytest.fixture
def offline():
    """Opens a file with the network blocked, and fails if the page asks for anything or errs."""
    require(CHROMIUM, "needs Chromium on PATH, or its path in WORKBENCH_CHROMIUM")
    trouble = []
    with browsing() as page:
        page.context.set_offline(True)
        page.on("request", lambda one: one.is_navigation_request() or trouble.append(one.url))
        page.on("console", lambda one: one.type == "error" and trouble.append(one.text))
        for event in ("pageerror", "dialog"):
            page.on(event, trouble.append)
        yield lambda path: page.goto(path.as_uri()) and page
    assert trouble == []


def printed(page):
    sheets = PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True))).pages
    assert {(round(one.mediabox.width), round(one.mediabox.height)) for one in sheets} == {
        (595, 842)
    }
    return [" ".join(one.extract_text().split()) for one in sheets]


def test_every_chart_and_picture_is_drawn_without_a_network(offline):
    page = offline(wb.demo().report("audit.html").path)
    charts = page.locator("data[data-kind=chart]")
    assert charts.count() == 6
    for chart in charts.all():
        assert chart.locator(".main-svg .trace path").count() >= 2
        assert chart.locator(".main-svg").first.bounding_box()["width"] > 300
    assert page.evaluate("[...document.images].filter(one => one.naturalWidth).length") == 48
    assert "For the same reasons? No." in printed(page)[0]


def test_the_fullest_summary_and_form_each_fit_one_page(offline, tmp_path, networks):
    study, title = hostile_study(tmp_path, networks), ("A long title " * 9)[:LONGEST_TITLE]
    page = offline(study.report("audit.html", limits=dict.fromkeys(LIMITS, 0.5), title=title).path)
    first, second, *_ = printed(page)
    assert "Signature" in first and "How well each model does" in second
    assert page.locator(".ytick text").all_text_contents().count(HOSTILE[0]) == 1
    note = ("A long note. " * 30)[:LONGEST_NOTE]
    (form,) = printed(offline(study.decision_form("form.html", 0, note=note, title=title).path))
    assert "Signature" in form
