"""Progress bars in a notebook."""

import tqdm.auto
import tqdm.notebook

from workbench.progress import track


def test_a_loop_that_ends_early_leaves_no_failed_bar(monkeypatch):
    bars = []

    def notebook_bar(**settings):
        bars.append(tqdm.notebook.tqdm(**settings))
        return bars[-1]

    monkeypatch.setattr(tqdm.auto, "tqdm", notebook_bar)
    for item in track(range(4), "Searching"):
        if item == 2:
            break
    (bar,) = bars
    assert bar.container.children[1].bar_style != "danger"
    assert bar.container.comm is None  # the widget is closed
