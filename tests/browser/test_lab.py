"""Choosing a hint on evidence and sweeping, in real JupyterLab."""

from playwright.sync_api import expect

from tests.browser.jupyterlab import READY, Notebook
from tests.browser.test_story import assert_fits

DEMO = "import workbench as wb\nstudy = wb.demo(runs='lab runs')\nstudy"


def test_try_the_best_then_sweep_and_find_the_runs_after_a_restart(server, page):
    notebook = Notebook(page, server, cells=[DEMO])
    notebook.run(0)
    notebook.open_tab("Distil", READY["Distil"])
    notebook.control("Epochs", "input").fill("1")
    notebook.press("More settings")
    expect(notebook.control("Batch", "input")).to_be_visible()
    assert_fits(notebook)

    notebook.open_tab("Layers", READY["Layers"])
    notebook.press("Try the best")
    expect(notebook.find(".wb-ranking li:has-text('points over no hint')")).to_have_count(3)
    badges = notebook.chart(0).locator(".annotation")
    expect(badges).to_have_count(6)
    assert max(float(text) for text in badges.all_text_contents()[3:]) > 10
    notebook.press("Measure this hint")
    assert (
        notebook.find(".wb-pair dt:text-is('cosine with the task')").bounding_box()["height"] < 30
    )
    assert_fits(notebook)

    notebook.open_tab("Runs", READY["Runs"])
    notebook.control("Temperatures", "input").fill("4 8")
    notebook.control("Hints").select_option("as in the recipe")
    notebook.press("Start the sweep")
    finished = notebook.find(".wb-runs tr:has-text('beat its control')")
    expect(finished).to_have_count(6)

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    notebook.wait_until_idle()
    notebook.run(0)
    expect(notebook.find(READY["Overview"])).to_be_visible()
    notebook.open_tab("Runs", READY["Runs"])
    expect(finished).to_have_count(6)
    finished.first.click()
    expect(notebook.find(".wb-code")).to_contain_text("temperature=8.0")
    expect(notebook.chart(0).locator(".scatterlayer .js-line")).to_have_count(2)
    assert_fits(notebook)
    assert notebook.errors == []
