"""Drives a real JupyterLab in Chromium. Tests, benchmarks and the screenshot script share it."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, Request, build_opener

import nbformat
from playwright.sync_api import expect, sync_playwright

CHROMIUM = (
    os.environ.get("WORKBENCH_CHROMIUM")
    or shutil.which("chromium")
    or shutil.which("chromium-browser")
)
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
PATIENCE_MS = 90_000
expect.set_options(timeout=PATIENCE_MS)


class Server:
    def __init__(self, folder, port, token):
        self.folder, self.port, self.token = folder, port, token
        self.address = f"http://127.0.0.1:{port}"

    def request(self, path, method="GET", token=True):
        headers = {"Authorization": f"token {self.token}"} if token else {}
        return build_opener(ProxyHandler({})).open(
            Request(self.address + path, headers=headers, method=method)
        )


@contextmanager
def serving(home, *arguments, command=(sys.executable, "-m", "workbench"), env=None):
    """`workbench lab`, with its notebooks and all of Jupyter's settings below `home`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = Server(home / "workbench-notebooks", port, secrets.token_hex(8))
    settings = {
        name: str(home / name.lower()) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR")
    }
    options = [
        f"--port={port}", "--no-browser", "--expose-app-in-browser", "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]  # fmt: skip
    with (home / "server.log").open("wb") as log:
        process = subprocess.Popen(
            [*command, "lab", *arguments, *options],
            cwd=home,
            env=os.environ | settings | {"JUPYTER_TOKEN": server.token} | (env or {}),
            stdout=log,
            stderr=log,
        )
    try:
        for _ in range(600):
            assert process.poll() is None, (home / "server.log").read_text(encoding="utf-8")
            with suppress(OSError), server.request("/api/status"):
                break
            time.sleep(0.1)
        yield server
    finally:
        process.terminate()
        process.wait(60)


@contextmanager
def browsing(width=1280, height=1400, scale=1):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(
            viewport={"width": width, "height": height}, device_scale_factor=scale
        )
        page.set_default_timeout(PATIENCE_MS)
        yield page
        browser.close()


class Notebook:
    def __init__(self, page, server, name=None, cells=()):
        """Opens the notebook called `name`, or a new one of `cells`."""
        self.page, self.errors = page, []
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        if name is None:
            name = f"{secrets.token_hex(4)}.ipynb"
            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
            code = [nbformat.v4.new_code_cell(cell) for cell in cells]
            nbformat.write(
                nbformat.v4.new_notebook(cells=code, metadata=kernel), server.folder / name
            )
        page.goto(
            f"{server.address}/lab/workspaces/{secrets.token_hex(4)}/tree/{name}?token={server.token}"
        )
        self.wait_until_idle()
        self.page.evaluate("jupyterapp.commands.execute('apputils:dismiss-notification', {})")

    def wait_until_idle(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'"
        )

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => { jupyterapp.commands.execute(name, args) }", [name, arguments]
        )

    def run(self, cell):
        self.page.evaluate(
            "cell => { jupyterapp.shell.currentWidget.content.activeCellIndex = cell }", cell
        )
        self.command("notebook:run-cell")

    def output(self, cell):
        return (
            self.page.locator(".jp-NotebookPanel:visible .jp-Cell")
            .nth(cell)
            .locator(".jp-OutputArea")
        )

    def find(self, selector):
        return self.page.locator(f".wb {selector}").locator("visible=true")

    def control(self, label, kind="select"):
        return self.find(f":is(.widget-inline-hbox):has(> label:text-is({label!r})) {kind}")

    def press(self, label):
        self.find(f"button:has-text({label!r})").first.click()

    def open_tab(self, title, ready):
        """`ready` is a selector for the last thing that the tab draws."""
        self.find(f".lm-TabBar-tab:has-text({title!r})").click()
        expect(self.find(ready).first).to_be_visible()

    def chart(self, number):
        return self.find(".js-plotly-plot").nth(number)

    def traces(self, number):
        return self.chart(number).evaluate("plot => plot.data")

    def click_chart(self, number, x, y):
        """Click where the data has the point (x, y)."""
        chart = self.chart(number)
        chart.scroll_into_view_if_needed()
        left, top = chart.evaluate(
            """(plot, [x, y]) => {
                const box = plot.getBoundingClientRect(), {xaxis, yaxis} = plot._fullLayout;
                const pixel = (axis, value) => axis._offset + axis.d2p(value);
                return [box.left + pixel(xaxis, x), box.top + pixel(yaxis, y)];
            }""",
            [x, y],
        )
        self.page.mouse.move(left - 1, top)
        self.page.mouse.move(left, top)
        expect(chart.locator(".hovertext")).to_have_count(1)
        self.page.mouse.click(left, top)

    def use_theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {name}"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)


READY = {
    "Overview": ".wb-table:has-text('images measured')",
    "Heatmaps": ".wb-gallery img",
    "Soft labels": ".wb-title:has-text('softest labels')",
    "Teachers": ".wb-title:text-matches('conflict most|confident mistakes')",
    "Layers": ".js-plotly-plot .imagelayer image",
    "Gradients": ".wb-title:has-text('largest task gradients')",
    "Distil": ".wb-muted:text-matches('^About')",
    "Runs": ".wb-muted:text-matches('runs?, about')",
    "Deploy": ".wb-title:has-text('Ship the')",
    "Report": "button:has-text('on one page')",
}
