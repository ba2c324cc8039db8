"""Take the manual's pictures from the running demo: python -m scripts.screenshots"""

import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.jupyterlab import READY, Notebook, browsing, serving

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"


def main() -> None:
    with tempfile.TemporaryDirectory() as home, serving(Path(home)) as server, browsing() as page:
        notebook = Notebook(page, server, "01-start-here.ipynb")
        notebook.run(1)
        notebook.open_tab("Heatmaps", READY["Heatmaps"])
        notebook.control("Show").select_option("Teacher right, student wrong")
        notebook.control("Evidence for").select_option("the student's answer")
        notebook.control("Evidence for").select_option("the true class")
        expect(notebook.find(".wb-case .wb-wrong")).to_have_count(4)
        notebook.wait_until_idle()
        box = page.locator(".wb").first.bounding_box()
        second_row = notebook.find(".wb-frame").nth(7).bounding_box()
        box["height"] = second_row["y"] + second_row["height"] + 3 - box["y"]
        page.screenshot(path=PICTURES / "heatmaps.jpg", clip=box, quality=90)


if __name__ == "__main__":
    main()
