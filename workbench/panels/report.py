"""The Report tab."""

import ipywidgets as widgets

from workbench.panels.panel import Panel
from workbench.panels.views import Cards, Text, checkbox, controls, stack, text_field
from workbench.report.limits import LIMITS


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
        self.part(self._name_image, "image")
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

    def _name_image(self) -> None:
        self.explain.description = f"Explain image {self.shared.image} on one page"

    def _write(self) -> None:
        self.outcome.show(None)
        exported = self.shared.exports.get(self.shared.student)
        written = self.study.report(
            self.file.value.strip(),
            self.teacher,
            limits={name: one.value for name, one in self.limits.items() if one.value.strip()},
            title=self.heading.value.strip() or None,
            photos=self.photos.value,
            exported=exported if exported and exported.is_file() else None,
        )
        if self.tables.value:
            written.save_tables(written.path.parent)
        self.outcome.show(repr(written))

    def _explain(self) -> None:
        self.outcome.show(None)
        image = self.shared.image
        written = self.study.decision_form(
            self.form.value.strip(),
            image,
            self.teacher,
            note=self.study.pins["note"].get(image, ""),
            title=self.heading.value.strip() or None,
            photos=self.photos.value,
        )
        self.outcome.show(repr(written))
