"""A lesson, as a learner takes it in real JupyterLab."""

from playwright.sync_api import expect

from tests.browser.jupyterlab import Notebook


def test_predict_move_and_unfold(server, page):
    page.set_viewport_size({"width": 1280, "height": 4600})
    notebook = Notebook(page, server, "course/1-soft-labels.ipynb")
    notebook.run(1)
    notebook.run(3)
    notebook.press("dress")
    expect(notebook.find(".wb-ask .mod-active")).to_have_text("dress")
    for cell in (4, 5, 7):
        notebook.run(cell)
    expect(notebook.output(5)).to_contain_text("✗ Measured: pullover. You predicted: dress.")
    expect(notebook.find(".wb-ask button").first).to_be_disabled()

    expect(notebook.chart(0).locator(".point").first).to_be_attached()
    before = notebook.chart(0).locator(".point path").first.get_attribute("d")
    notebook.control("Temperature", ".noUi-handle").press("ArrowRight")
    expect(notebook.chart(0).locator(".point path").first).not_to_have_attribute("d", before)

    solution = page.locator("details:has(summary:text-is('Solution'))")
    expect(solution.locator("code")).to_be_hidden()
    solution.locator("summary").click()
    expect(solution.locator("code")).to_be_visible()
    assert notebook.errors == []
