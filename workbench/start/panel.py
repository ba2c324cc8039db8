"""Choose data and models, look at what they will see, then open or save the study."""

from collections.abc import Callable
from pathlib import Path

import ipywidgets as widgets

from workbench.errors import WorkbenchError
from workbench.figures.cards import card
from workbench.files import write_new
from workbench.names import STUDENT, unique_names
from workbench.panels.dashboard import Dashboard
from workbench.panels.display import Displayable
from workbench.panels.feedback import Feedback
from workbench.panels.views import Cards, Text, controls, set_visible, stack, styles
from workbench.start import preview
from workbench.start.fields import ModelFields, PathField
from workbench.study import Study
from workbench.study_file import DataEntry, StudyFile

GUIDE = (
    "Choose a folder with one subfolder per class, or a CSV manifest, and name the models. "
    "A model without a checkpoint has its published weights, with a head fitted to your classes."
)


class StartPanel(Displayable):
    study: Study | None = None
    """The study, once it has been opened."""

    def __init__(self) -> None:
        self._dashboard: Dashboard | None = None

    def assemble(self) -> widgets.Widget:
        import timm

        self._names = timm.list_pretrained()
        self.feedback = Feedback()
        self.data = PathField("Images", "a folder or a CSV manifest", (".csv", ".tsv"))
        self.teachers = [ModelFields("Teacher", "resnet18.a1_in1k", self._names)]
        self.student = ModelFields("Student", "mobilenetv3_small_100.lamb_in1k", self._names)
        self.file = widgets.Text("study.toml", _dom_classes=["wb-field", "wb-minor"])
        self._teacher_rows, self._saved = (
            stack(self.teachers[0].widget, kind="wb-section"),
            Text("muted"),
        )
        self._counts, self._skipped, self._inputs = Cards(), Cards(), Cards()
        self._skipped_title = Text("title")
        self._preview = stack(
            Text("title", "What each model will see"),
            self._inputs,
            self._counts,
            self._skipped_title,
            self._skipped,
        )
        set_visible(self._preview, False)
        form = stack(
            Text("verdict", "Set up a study"),
            Text("guide", GUIDE),
            stack(
                controls(self.data.text, self.data.browse, tight=True),
                self.data.listing,
                kind="wb-section",
            ),
            self._teacher_rows,
            controls(self._button("+ Add a teacher", self._add_teacher, "wb-quiet")),
            self.student.widget,
            controls(
                self._button("Preview", self._show_preview),
                self._button("Open the study", self._open, "mod-primary"),
                self._button("Save as", self._save),
                self.file,
                tight=True,
            ),
            self._saved,
            *self.feedback.widgets,
            self._preview,
        )
        form.add_class("wb")
        self._opened = stack()
        return stack(styles(), form, self._opened)

    def close(self) -> None:
        if self._dashboard:
            self._dashboard.close()
        super().close()

    def _button(self, label: str, action: Callable[[], None], *classes: str) -> widgets.Button:
        button = widgets.Button(description=label, _dom_classes=list(classes))
        button.on_click(lambda _: self.feedback.banner.show(self.feedback.attempt(action)))
        return button

    def _add_teacher(self) -> None:
        self.teachers.append(ModelFields("Teacher", "", self._names))
        self._teacher_rows.children = [fields.widget for fields in self.teachers]

    def _described(self) -> StudyFile:
        teachers = [entry for fields in self.teachers if (entry := fields.entry())]
        student = self.student.entry()
        if not (self.data.value and teachers and student):
            raise WorkbenchError(
                "A study needs images, a teacher and a student; fill in all three."
            )
        source = DataEntry(source=Path(self.data.value).expanduser().resolve().as_posix())
        names = unique_names(entry.model for entry in teachers)
        return StudyFile(
            data=source, teachers=dict(zip(names, teachers, strict=True)), student=student
        )

    def _show_preview(self) -> None:
        set_visible(self._preview, False)
        described = self._described()
        data = described.data.load(Path.cwd())
        entries = described.teachers | {STUDENT: described.student}
        models = {
            name: entry.load(Path.cwd(), described.factories()) for name, entry in entries.items()
        }
        self._inputs.show(preview.inputs(data, models))
        self._counts.show(preview.class_counts(data))
        self._skipped_title.show(f"Skipped files: {len(data.skipped):,}")
        self._skipped.show(card("skipped_files", skipped=data.skipped) if data.skipped else None)
        set_visible(self._preview, True)

    def _open(self) -> None:
        described = self._described()
        self.study = described.open(Path.cwd(), described.factories())
        set_visible(self._preview, False)
        if self._dashboard:
            self._dashboard.close()
        self._dashboard = self.study.panel()
        self._opened.children = [self._dashboard.frame()]
        self._dashboard.fill()

    def _save(self) -> None:
        self._saved.show(None)
        described = self._described()
        path = Path(self.file.value.strip() or "study.toml").expanduser()
        write_new(path, described.to_toml().encode())
        trust = f", trust={described.factories()!r}" if described.factories() else ""
        self._saved.show(f"Saved. Open it with wb.load_study({path.as_posix()!r}{trust}).")


def new_study() -> StartPanel:
    """A form that sets up a study without code. Its `study` is the one that it opened."""
    return StartPanel()
