"""A new user's first ten minutes, in real JupyterLab."""

import re
from urllib.error import HTTPError

import pytest
from playwright.sync_api import expect

from tests.browser.jupyterlab import READY, Notebook
from tests.toys import write_shapes

DEMO = "import workbench as wb\nstudy = wb.demo()\nstudy"


def percent(locator):
    return float(locator.inner_text().rstrip("%"))


def tile(notebook, title):
    return notebook.find(f'.wb-tile:has(> :text-is("{title}")) .wb-figure')


def assert_fits(notebook):
    overflow = notebook.page.locator(".wb").first.evaluate(
        """root => Math.max(...[...root.querySelectorAll('.main-svg, table, img, select, button')]
            .map(one => one.getBoundingClientRect().right)) - root.getBoundingClientRect().right"""
    )
    assert overflow <= 1
    assert notebook.find(".wb-error").count() == 0


def test_the_server_keeps_its_token_and_address_whatever_is_configured(server):
    with pytest.raises(HTTPError, match="403"):
        server.request("/api/contents", token=False)
    assert b"01-start-here.ipynb" in server.request("/api/contents").read()


def test_see_why_choose_train_and_see_what_changed(server, page, tmp_path):
    outside = []
    page.on(
        "request",
        lambda request: (
            re.match(r"http(?!://127\.0\.0\.1)", request.url) and outside.append(request.url)
        ),
    )
    notebook = Notebook(page, server, "01-start-here.ipynb")
    notebook.run(1)

    notebook.open_tab("Overview", READY["Overview"])
    before = percent(tile(notebook, "Student's accuracy"))
    assert before < 35 < 89 < percent(tile(notebook, "Teacher's accuracy"))
    expect(notebook.find(".wb-finding b")).to_have_text(["1. shortcut", "2. overfitting"])
    expect(notebook.find(".wb-exhibits img")).to_have_count(6)
    expect(notebook.chart(0).locator(".barlayer .point")).to_have_count(4)
    expect(notebook.chart(1).locator(".scatterlayer .point")).to_have_count(20)
    assert_fits(notebook)
    teacher = notebook.traces(1)[1]
    notebook.click_chart(1, teacher["x"][2], 2)
    expect(notebook.find(".wb-thumbnails figcaption > b")).to_have_text(
        [teacher["customdata"][2]] * 6
    )

    notebook.press("See their heatmaps")
    expect(notebook.find(".wb-case > :first-child b")).to_have_text([teacher["customdata"][2]] * 4)
    assert (
        notebook.find(".wb-gallery img").evaluate_all("all => all.map(one => one.naturalWidth)")
        == [224] * 16
    )
    notebook.control("Show").select_option("Teacher right, student wrong")
    expect(notebook.find(".wb-case .wb-wrong")).to_have_count(4)
    with page.expect_file_chooser() as chooser:
        notebook.press("Upload a picture")
    chooser.value.set_files(next(write_shapes(tmp_path, 1).rglob("*.png")))
    expect(notebook.find(".wb-title:has-text('Your picture')")).to_be_visible()
    assert_fits(notebook)

    notebook.open_tab("Soft labels", READY["Soft labels"])
    expect(notebook.chart(2).locator(".annotation")).to_contain_text("suggested T = 2.1")
    sharp = max(notebook.traces(0)[0]["y"])
    notebook.control("Temperature", ".noUi-handle").focus()
    for _ in range(9):
        page.keyboard.press("ArrowRight")
    page.wait_for_function(
        "plot => plot.layout.shapes[1].x0 === 3", arg=notebook.chart(2).element_handle()
    )
    assert max(notebook.traces(0)[0]["y"]) < sharp
    assert_fits(notebook)

    notebook.open_tab("Teachers", READY["Teachers"])
    notebook.click_chart(2, 2, 1)
    expect(notebook.find(".wb-title").last).to_have_text("Where vgg and mobilenet conflict most")
    assert_fits(notebook)

    notebook.open_tab("Gradients", READY["Gradients"])
    expect(notebook.chart(1).locator(".legendtext")).to_have_text(["task", "soft", "hint"])
    assert_fits(notebook)

    notebook.open_tab("Layers", READY["Layers"])
    expect(notebook.chart(0).locator(".imagelayer image")).to_have_count(8)
    notebook.press("×")
    expect(notebook.find(".wb-chip")).to_have_count(0)
    notebook.click_chart(0, 3, 3)
    expect(notebook.find(".wb-chip")).to_contain_text("attention stage4 → stage4")
    assert_fits(notebook)

    notebook.open_tab("Distil", READY["Distil"])
    notebook.control("Epochs", "input").fill("4")
    page.keyboard.press("Enter")
    notebook.press("Show the Python")
    expect(notebook.find(".wb-code")).to_contain_text(
        re.compile(r"temperature=3\.0, hints=.*stage4.*epochs=4")
    )
    notebook.press("Start")
    expect(notebook.chart(1).locator(".scatterlayer .js-line")).to_have_count(3)
    expect(notebook.find(".wb-verdict")).to_contain_text("Distillation beat its control")
    assert len(notebook.traces(0)[0]["y"]) == 5
    assert (
        percent(tile(notebook, "Distilled student"))
        > percent(tile(notebook, "Control (labels only)")) + 15
    )
    expect(notebook.find(".wb-gallery img")).to_have_count(12)
    assert_fits(notebook)

    after = notebook.traces(0)[0]["y"][-1]
    notebook.press("Inspect this student")
    expect(tile(notebook, "Student's accuracy")).to_have_text(f"{after:.1f}%")
    assert (notebook.errors, outside) == ([], [])


def test_the_notebook_stays_usable_during_a_run_and_stop_works(server, page):
    notebook = Notebook(page, server, cells=[DEMO + ".panel('Distil')", "print(6 * 7)"])
    notebook.run(0)
    notebook.control("Epochs", "input").fill("500")
    notebook.press("Start")
    expect(notebook.chart(1).locator(".scatterlayer .js-line")).to_have_count(3)
    notebook.run(1)
    expect(notebook.output(1)).to_contain_text("42")
    expect(notebook.find("button:has-text('Start')")).to_be_disabled()
    notebook.press("Stop")
    expect(notebook.find(".wb-muted:has-text('Stopped at')")).to_be_visible()
    expect(notebook.find(".wb-verdict")).to_contain_text("control")


def test_charts_follow_theme_and_width_and_come_back(server, page):
    count = (
        "import gc, ipywidgets; gc.collect()\n"
        "print('widgets', len(ipywidgets.widgets.widget._instances))"
    )
    notebook = Notebook(page, server, cells=[DEMO + ".panel('Teachers')", count])

    def run_and_count():
        notebook.run(0)
        notebook.run(1)
        prompt = page.locator(".jp-InputPrompt").nth(1)
        expect(prompt).to_have_text(re.compile(r"\d"))
        notebook.wait_until_idle()
        expect(notebook.find(".js-plotly-plot .xtitle")).to_have_count(4)
        return notebook.output(1).inner_text()

    first = run_and_count()
    assert first.startswith("widgets")
    assert [run_and_count() for _ in range(10)][-1] == first

    title = notebook.chart(0).locator(".xtitle")
    notebook.use_theme("Dark")
    expect(title).to_have_css("fill", "rgb(255, 255, 255)")
    notebook.use_theme("Light")
    expect(title).to_have_css("fill", "rgb(0, 0, 0)")

    narrow = notebook.chart(0).bounding_box()["width"]
    page.set_viewport_size({"width": 1600, "height": 1400})
    page.wait_for_function(
        "([plot, old]) => plot._fullLayout.width > old + 100",
        arg=[notebook.chart(0).element_handle(), narrow],
    )

    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    page.reload()
    expect(notebook.find(".js-plotly-plot .xtitle")).to_have_count(4)
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    notebook.wait_until_idle()
    assert run_and_count() == first


def test_hostile_names_errors_and_the_start_panel(server, page, tmp_path):
    write_shapes(tmp_path / "images", 6)
    names = {"cross": "<img src=x onerror=hacked=1>", "disc": "<b>$x$ 猫</b>", "square": "10"}
    rows = [
        f"images/{kind}/{number}.png,{name}" for kind, name in names.items() for number in range(6)
    ]
    (tmp_path / "list.csv").write_text(
        "\n".join(["path,label", *rows, "gone.png,10"]), encoding="utf-8"
    )
    network = "torch.save(timm.create_model('test_resnet', num_classes=3).state_dict(), 'net.pt')"
    notebook = Notebook(
        page, server, cells=[f"import timm, torch, workbench as wb\n{network}\nwb.new_study()"]
    )
    notebook.run(0)
    notebook.press("Preview")
    expect(notebook.find(".wb-error")).to_contain_text("fill in all three")

    notebook.control("Images", "input").fill(str(tmp_path / "list.csv"))
    for row, role in enumerate(("Teacher", "Student")):
        notebook.control(role, "input").fill("test_resnet")
        notebook.find("input[placeholder^='checkpoint']").nth(row).fill("net.pt")
    notebook.press("Preview")
    expect(notebook.find(".wb-inputs img")).to_have_count(10)
    expect(notebook.find(".wb-cards").last).to_contain_text("gone.png: the file is missing")
    notebook.press("Open the study")
    confusion = notebook.find(".js-plotly-plot:has(.heatmaplayer)")
    expect(confusion.locator(".ytick")).to_have_count(3)
    assert {"10", "<b>$x$ 猫</b>"} < set(confusion.locator(".ytick").all_text_contents())
    expect(notebook.find(".wb-warning")).to_have_text("1 skipped")
    assert page.evaluate("window.hacked") is None
