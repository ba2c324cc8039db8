"""One self-contained HTML file: rendered, sealed line by line, and read back."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from workbench.errors import WorkbenchError, first_line
from workbench.figures.cards import templates_in
from workbench.figures.style import shortened
from workbench.files import PathLike, taken, target_file
from workbench.report.brief import FORMAT_VERSION, Brief
from workbench.report.facts import Fact, Facts
from workbench.report.privacy import without_paths

TEMPLATES = Path(__file__).parent / "templates"
GENERATOR = '<meta name="generator" content="distillation-workbench {}">'
SEAL = '<script type="application/json" id="seal">{}</script>'
SEAL_LINE = re.compile(SEAL.format(r'"([0-9a-f ]*)"'))


def target(path: PathLike, kind: str) -> Path:
    """An earlier report of this kind may be replaced, and no other file."""
    file = target_file(path, ".html")
    if file.exists():
        with file.open("rb") as existing:
            if GENERATOR.format(kind).encode() not in existing.read(1000):
                raise taken(file)
    return file


@cache
def _environment() -> Environment:
    def private(value: Any) -> Any:
        is_users = isinstance(value, str) and not isinstance(value, Markup)
        return without_paths(value) if is_users else value

    environment = templates_in(TEMPLATES)
    environment.finalize = private
    environment.filters |= {
        "short": lambda text, limit=40: shortened(without_paths(str(text)), limit),
    }
    return environment


def rendered(template: str, brief: Brief, charts: bool, **values: Any) -> tuple[str, Facts]:
    scripts = [get_plotlyjs(), (TEMPLATES / "charts.js").read_text("utf-8")] if charts else []
    allowed = (base64.b64encode(hashlib.sha256(one.encode()).digest()).decode() for one in scripts)
    facts = Facts()
    text = (
        _environment()
        .get_template(template)
        .render(
            brief=brief,
            fact=facts,
            scripts=map(Markup, scripts),
            allowed=Markup(" ".join(f"'sha256-{one}'" for one in allowed) or "'none'"),
            **values,
        )
    )
    text = re.sub("\r\n?", "\n", text)
    return f"{text}\n{SEAL.format(json.dumps(' '.join(line_hashes(text))))}\n", facts


def line_hashes(text: str) -> list[str]:
    return [hashlib.sha256(line.encode()).hexdigest()[:12] for line in text.split("\n")]


@dataclass(frozen=True)
class Shown:
    fact: Fact
    text: str
    """What a reader sees."""
    line: int


@dataclass(frozen=True)
class Page:
    file: Path
    brief: Brief
    facts: list[Shown]
    text: str
    """Without the seal."""
    seal: list[str]


def read(path: PathLike) -> Page:
    from bs4 import BeautifulSoup

    file = Path(path).expanduser()
    try:
        text = file.read_text(encoding="utf-8-sig")
        soup: Any = BeautifulSoup(text, "html.parser")
        if not (stored := soup.find(id="brief")):
            raise ValueError("it has no record of how it was made")
        if json.loads(stored.string)["format_version"] > FORMAT_VERSION:
            raise WorkbenchError(f"{file.name!r} is from a newer workbench; upgrade to verify it.")
        brief = Brief.model_validate_json(str(stored.string))
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise WorkbenchError(
            f"{file.name!r} can't be read as a report ({first_line(error)}); give the file as "
            "the workbench wrote it."
        ) from None
    facts = [
        Shown(
            Fact(*(mark.get(key, "") for key in ("data-name", "data-kind", "value"))),
            mark.get_text(),
            mark.sourceline - 1,
        )
        for mark in soup.find_all("data")
    ]
    seal = SEAL_LINE.search(text)
    return Page(
        file, brief, facts, SEAL_LINE.sub("", text, 1).rstrip("\n"), seal[1].split() if seal else []
    )
