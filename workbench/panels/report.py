"""The Report tab."""

from textwrap import shorten
from typing import Any

import ipywidgets as widgets

from workbench.panels.panel import Panel
from workbench.panels.views import Cards, Text, checkbox, controls, stack, text_field
from workbench.report.limits import LIMITS
from workbench.report.writing import LONGEST_NOTE


class Report(Panel):
    title = "Report"
    guide = (
        "One file for an auditor, which opens offline and prints to A4. It is scored on the test "
        "split where there is one, and workbench verify checks it later."
    )

    def build(self) -> list[widgets.Widget]:
        self.limits = {
            name: text_field(f"{limit.title}: {limit.bound_in_words}", "", 56)
            for name, limit in LIMITS.items()
        }
        self.heading = text_field("Title", "", 320)
        self.heading.placeholder = "Audit of a distilled image classifier"
        self.photos, self.tables = checkbox("Show photos"), checkbox("Also write CSV tables")
        self.photos.value = True
        self.file, self.form = (
            text_field("as", "audit.html", 200),
            text_field("as", "decision.html", 200),
        )
        self.outcome = Text("code")
        self.explain = self.button("Explain the chosen image", self._explain)
        self.part(lambda: self.outcome.show(None))
        for control in (*self.limits.values(), self.heading, self.photos, self.file, self.form):
            self.local(control, "settings")
        self.part(self._describe, "image", "settings")
        write = self.button("Write the report", self._write, button_style="primary")
        return [
            stack(
                Text("title", "Acceptance limits"),
                Text("muted", "Such as 90% or 0.9. Leave a field empty for no limit."),
                widgets.Box(list(self.limits.values()), _dom_classes=["wb-limits"]),
                kind="wb-section",
            ),
            self.view(
                Cards(),
                "Pinned images",
                lambda: self.call(self.study.plot.pins),
                "pins",
                on_click=self.edit_pin,
            ),
            stack(
                controls(self.heading, self.photos, self.tables),
                controls(write, self.file, tight=True),
                controls(self.explain, self.form, tight=True),
                self.outcome,
                kind="wb-group",
            ),
        ]

    def _describe(self) -> None:
        self.explain.description = f"Explain image {self.shared.image} on one page"
        settings = "".join(f", {key}={value!r}" for key, value in self._settings().items())
        self.note(f"study.report({self.file.value!r}{settings}, limits={self._limits()})")
        self.note(f"study.decision_form({self.form.value!r}, {self.shared.image}{settings})")

    def _settings(self) -> dict[str, Any]:
        title = self.heading.value.strip() or None
        return {"teacher": self.teacher, "title": title, "photos": self.photos.value}

    def _limits(self) -> dict[str, str]:
        return {name: one.value for name, one in self.limits.items() if one.value.strip()}

    def _write(self) -> None:
        self.outcome.show(None)
        exports = reversed(self.shared.exports.items())
        exported = next((file for file, whose in exports if whose == self.shared.student), None)
        written = self.study.report(
            self.file.value.strip(),
            limits=self._limits(),
            exported=exported if exported and exported.is_file() else None,
            **self._settings(),
        )
        if self.tables.value:
            written.save_tables(written.path.parent)
        self.outcome.show(repr(written))

    def _explain(self) -> None:
        self.outcome.show(None)
        image = self.shared.image
        note = shorten(self.study.pins["note"].get(image, ""), LONGEST_NOTE, placeholder=" …")
        written = self.study.decision_form(
            self.form.value.strip(), image, note=note, **self._settings()
        )
        self.outcome.show(repr(written))
