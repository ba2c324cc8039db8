"""Take the manual's pictures from the running demo: python -m scripts.screenshots"""

import tempfile
from pathlib import Path

from tests.browser.jupyterlab import READY, Notebook, browsing, serving

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
MARGIN = 4


def main() -> None:
    with tempfile.TemporaryDirectory() as home, serving(Path(home)) as server, browsing() as page:
        notebook = Notebook(page, server, "01-start-here.ipynb")
        notebook.run(1)
        notebook.find("summary:has-text('could not be checked')").wait_for()
        notebook.open_tab("Heatmaps", READY["Heatmaps"])
        notebook.wait_until_idle()
        box = page.locator(".wb").first.bounding_box()
        second_row = notebook.find(".wb-frame").nth(7).bounding_box()
        box["height"] = second_row["y"] + second_row["height"] + 3 - box["y"]
        box["x"], box["width"] = box["x"] - MARGIN, box["width"] + 2 * MARGIN
        page.screenshot(path=PICTURES / "heatmaps.jpg", clip=box, quality=90)


if __name__ == "__main__":
    main()
