"""Sliders, clicks and page turns on measured data: in the kernel, and until the page is painted."""

import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import torch

import workbench as wb
from benchmarks.machine import empty_cache
from benchmarks.speed.bench import MOBILENET, RESNET50, Row, flowers, network, seconds, under
from tests.browser.jupyterlab import READY, Notebook, browsing, serving
from tests.test_panels import banner, click, control, opened, shown, tab, within
from tests.toys import Net, enlivened, model, write_shapes
from workbench.panels.views import Cards, Chart

TOUCHES = 7
PAINTED = """([target, event]) => new Promise((done) => {
  const began = performance.now();
  let last = began;
  const stamp = () => setTimeout(() => last = performance.now());
  const watcher = new MutationObserver(() => requestAnimationFrame(stamp));
  watcher.observe(target.closest(".wb"), { subtree: true, childList: true, attributes: true });
  event ? target.dispatchEvent(new KeyboardEvent("keydown", { key: event })) : target.click();
  setTimeout(() => { watcher.disconnect(); done(last - began); }, 1500);
})"""


def many_classes(folder: str) -> wb.Study:
    """1,000 classes × 5,000 images, with two teachers."""
    if not any(Path(folder).iterdir()):
        write_shapes(Path(folder), 5, names=[f"class {number:04}" for number in range(1000)])
    nets = [enlivened(Net(width, 1000, width), (3, 32, 32)) for width in (16, 12, 8)]
    with torch.no_grad():
        for net in nets:
            net.head.weight *= 30
    return wb.Study(folder, [model(net) for net in nets[:2]], model(nets[2]))


def photos(folder: str) -> wb.Study:
    return wb.Study(folder, *(wb.load_model(network(one)) for one in (RESNET50, MOBILENET)))


def _touches(study: wb.Study) -> Iterator[tuple[str, Callable[[int], object]]]:
    dashboard = opened(study)

    def set_to(panel: object, label: str, values: Callable[[int], object]) -> Callable:
        return lambda turn: setattr(control(panel, label), "value", values(turn))

    def pictures(panel: object) -> Cards:
        return [
            one for one in within(panel.widget, Cards) if re.search("wb-gallery|wb-thumb", one.html)
        ][-1]

    for title in ("Overview", "Heatmaps", "Soft labels", "Teachers"):
        dashboard.shared.change(selection=None)
        panel = tab(dashboard, title)
        yield f"{title}: next page", lambda turn, panel=panel: control(panel, "›").click()
        yield (
            f"{title}: a picture",
            lambda turn, panel=panel: click(pictures(panel), data=turn + 1),
        )
        if title == "Overview":
            chart = within(panel.widget, Chart)[1]
            yield "Overview: a class", lambda turn, c=chart: click(c, data=study.classes[turn % 5])
        if title == "Heatmaps":
            yield "Heatmaps: opacity", set_to(panel, "Opacity", lambda turn: turn / 10)
        if title == "Soft labels":
            yield "Soft labels: T", set_to(panel, "Temperature", lambda turn: 2.05 + turn)
        assert not banner(panel) and shown(panel), banner(panel)


def _in_the_kernel(study: wb.Study) -> dict[str, float]:
    return {
        name: 1000
        * median(seconds(lambda turn=turn, touch=touch: touch(turn)) for turn in range(TOUCHES))
        for name, touch in _touches(study)
    }


def _painted(maker: Callable, folder: str) -> dict[str, float]:
    code = f"from benchmarks.speed.touching import *\n{maker.__name__}({folder!r})"
    steps = {
        "Heatmaps: next page": ("button:text-is('›')", None),
        "Heatmaps: opacity": (".noUi-handle", "ArrowLeft"),
        "Soft labels: T": (".noUi-handle", "ArrowRight"),
    }
    with (
        tempfile.TemporaryDirectory() as home,
        serving(Path(home), env={"PYTHONPATH": str(Path.cwd())}) as server,
        browsing() as page,
    ):
        notebook, found = Notebook(page, server, cells=[code]), {}
        notebook.run(0)
        notebook.find("summary:has-text('could not be checked')").wait_for()
        for name, (selector, key) in steps.items():
            title = name.split(":")[0]
            notebook.open_tab(title, READY[title])
            notebook.wait_until_idle()
            target = notebook.find(selector).first.element_handle()
            found[name] = median(page.evaluate(PAINTED, [target, key]) for _ in range(TOUCHES))
    return found


def touching(repeats: int) -> Iterator[Row]:
    """Each figure is the median of seven, for the slowest kind of touch."""
    with flowers(val=200) as real, tempfile.TemporaryDirectory() as made:
        for title, maker, folder in (
            ("ResNet-50 → MobileNetV3 at 224 px", photos, str(real)),
            ("1,000 classes × 5,000 images", many_classes, made),
        ):
            with empty_cache():
                kernel, painted = _in_the_kernel(maker(folder)), _painted(maker, folder)
            for place, found, most in (("in the kernel", kernel, 100), ("painted", painted, 300)):
                worst = max(found, key=found.get)
                yield under(f"{title}, {place} ({worst})", found[worst], "ms", most)
