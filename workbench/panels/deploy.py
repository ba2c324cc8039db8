"""The Deploy tab."""

import re

import ipywidgets as widgets

from workbench.distill.tradeoff import devices_in
from workbench.errors import WorkbenchError
from workbench.export.hardware import Hardware
from workbench.names import STUDENT
from workbench.panels.panel import Panel
from workbench.panels.shared import ORIGINAL
from workbench.panels.views import (
    UNSET,
    Cards,
    Chart,
    Text,
    checkbox,
    controls,
    offer,
    set_visible,
    stack,
    text_field,
)


class Deploy(Panel):
    title = "Deploy"
    guide = (
        "What the student costs to run, timed in ONNX Runtime on this machine's processor, one "
        "image at a time. A run in progress slows the timings, and a device may differ widely, so "
        "note its own below."
    )

    def build(self) -> list[widgets.Widget]:
        self.threads = self.local(
            widgets.BoundedIntText(1, min=1, max=256, description="Threads"), "timing"
        )
        costs = self.view(
            Cards(),
            "Size and speed",
            lambda: self.call(self.study.plot.deployment, self.teacher, self.threads.value),
            "timing",
        )
        return [
            costs,
            controls(self.threads, self.button("Time them again", self._time_again), tight=True),
            self._tradeoff(),
            self._int8(),
            self._hardware(),
            self._export(),
        ]

    def _time_again(self) -> None:
        self.study.deployment([self.teacher, STUDENT], self.threads.value, again=True)
        self.refresh({"timing"})

    def _tradeoff(self) -> widgets.Widget:
        shown = self.local(widgets.Dropdown(description="Latency on"), "device")
        model, device = (
            widgets.Dropdown(description="Measured yourself:"),
            text_field("on", "", 150),
        )
        device.placeholder = "the device's name"
        milliseconds = widgets.FloatText(description="ms")

        def arrange() -> None:
            table = self.study.tradeoff(self.threads.value)
            offer(model, list(dict.fromkeys([STUDENT, *table.index])))
            offer(shown, [("this machine", UNSET), *((name, name) for name in devices_in(table))])

        def keep() -> None:
            self.study.note_latency(model.value, device.value, milliseconds.value or None)
            self.refresh({"latencies"})
            if milliseconds.value:
                shown.value = device.value.strip()

        self.part(arrange, "timing", "latencies", "runs")
        chart = self.view(
            Chart(),
            "",
            lambda: self.call(self.study.plot.tradeoff, shown.value or None, self.threads.value),
            *("timing", "latencies", "device", "runs"),
            on_click=lambda click: setattr(model, "value", click.data),
        )
        button = self.button("Keep", keep, tooltip="With 0 ms, it forgets that figure")
        return stack(
            controls(Text("title", "Accuracy against latency", "wb-grow"), shown),
            chart,
            controls(model, device, milliseconds, button, tight=True),
            kind="wb-section",
        )

    def _int8(self) -> widgets.Widget:
        asked: set[str] = set()

        def ask() -> None:
            asked.add(self.shared.student)
            self.refresh({"int8"})

        def make() -> object:
            set_visible(button, self.shared.student not in asked)
            if self.shared.student not in asked:
                return None
            return self.call(self.study.plot.quantised, self.threads.value)

        button = self.button("Quantise the student, and score it", ask)
        table = self.view(Cards(), "With 8-bit integers", make, "int8", "timing")
        return stack(table, controls(button), kind="wb-section")

    def _hardware(self) -> widgets.Widget:
        usual = Hardware()
        multiple = widgets.BoundedIntText(
            usual.channel_multiple, min=1, max=4096, description="Channels in multiples of"
        )
        kernels = text_field("Kernel sides", ", ".join(map(str, usual.kernel_sizes)), 90)
        costly = text_field("Costly", "; ".join(map(" → ".join, usual.costly.items())), 340)

        def make() -> object:
            profile = Hardware(
                channel_multiple=multiple.value,
                kernel_sizes=re.findall(r"[^\s,;]+", kernels.value),
                costly=_stand_ins(costly.value),
            )
            return self.call(self.study.plot.hardware_breaches, profile)

        return stack(
            Text("title", "The student's layers against a hardware profile"),
            controls(*(self.local(one, "profile") for one in (multiple, kernels, costly))),
            self.view(Cards(), "", make, "profile"),
            kind="wb-section",
        )

    def _export(self) -> widgets.Widget:
        file, int8, outcome = text_field("as", "student.onnx", 200), checkbox("int8"), Text("code")
        title = Text("title")

        def export() -> None:
            outcome.show(None)
            written = self.study.export(file.value.strip(), int8.value)
            self.shared.exports[written.path] = self.shared.student
            outcome.show(repr(written))

        def arrange() -> None:
            student = self.shared.student
            whose = "the original student" if student == ORIGINAL else f"the student of {student}"
            title.show(f"Ship {whose}")
            self.note('study.export("student.onnx")')
            outcome.show(None)

        self.part(arrange)
        button = self.button("Export", export, button_style="primary")
        return stack(title, controls(button, file, int8, tight=True), outcome, kind="wb-group")


def _stand_ins(text: str) -> dict[str, str]:
    pairs = [re.split("→|->", part) for part in re.split("[;,]", text) if part.strip()]
    if odd := [pair for pair in pairs if len(pair) != 2]:
        raise WorkbenchError(
            f"{'->'.join(odd[0]).strip()!r} needs one stand-in; write it as in SiLU -> ReLU."
        )
    return {operator.strip(): stand_in.strip() for operator, stand_in in pairs}
