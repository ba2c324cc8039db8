"""Take the manual's pictures from the running product: python -m scripts.screenshots"""

import tempfile
from pathlib import Path

from playwright.sync_api import Locator

from tests.browser.jupyterlab import READY, Notebook, browsing, serving

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
MARGIN = 4


def take(notebook: Notebook, name: str, top: Locator, bottom: Locator) -> None:
    notebook.wait_until_idle()
    notebook.page.mouse.move(0, 0)
    box, last = top.bounding_box(), bottom.bounding_box()
    box["height"] = last["y"] + last["height"] + 3 - box["y"]
    box["x"], box["width"] = box["x"] - MARGIN, box["width"] + 2 * MARGIN
    notebook.page.screenshot(path=PICTURES / f"{name}.jpg", clip=box, quality=90)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        serving(Path(home)) as server,
        browsing(height=2400) as page,
    ):
        notebook = Notebook(page, server, "01-start-here.ipynb")
        notebook.run(1)
        dashboard = page.locator(".wb").first
        notebook.find("summary:has-text('could not be checked')").wait_for()
        take(notebook, "findings", dashboard, notebook.find(".wb-exhibits"))
        notebook.open_tab("Heatmaps", READY["Heatmaps"])
        take(notebook, "heatmaps", dashboard, notebook.find(".wb-frame").nth(7))
        notebook.open_tab("Layers", READY["Layers"])
        notebook.press("Suggest")
        notebook.find(".wb-ranking").wait_for()
        take(notebook, "layers", dashboard, notebook.chart(0))
        notebook.open_tab("Distil", READY["Distil"])
        notebook.press("Start")
        notebook.find("button:has-text('Inspect this student')").wait_for()
        take(notebook, "distil", dashboard, notebook.find(".wb-frame").nth(3))


if __name__ == "__main__":
    main()
