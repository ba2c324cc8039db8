"""Tables, figures and galleries as HTML. The template escapes everything it is given."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from workbench.figures.style import colours

HERE = Path(__file__).parent


@dataclass(frozen=True, repr=False)
class Card:
    """HTML that displays itself. In a panel, an element with `data-pick` can be clicked."""

    html: str

    def _repr_html_(self) -> str:
        return f'<style>{stylesheet()}</style><div class="wb">{self.html}</div>'


@dataclass(frozen=True)
class Tile:
    """A headline figure."""

    value: str
    title: str
    detail: str = ""
    role: str = ""


@dataclass(frozen=True)
class Answer:
    model: str
    predicted: str
    confidence: float
    is_right: bool


@dataclass(frozen=True)
class Frame:
    """A picture in a gallery."""

    source: str
    is_empty: bool = False


@dataclass(frozen=True)
class Case:
    """One image, with what the models make of it."""

    image: int
    path: str
    label: str
    frames: list[Frame]
    answers: list[Answer]
    explained: str = ""
    scores: str = ""


@cache
def stylesheet() -> str:
    return (HERE / "cards.css").read_text(encoding="utf-8")


def templates_in(folder: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(folder),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "decimal": decimal,
        "count": count,
        "points": points,
        "significant": significant,
    }
    environment.globals |= {"colours": colours}
    return environment


@cache
def _macros() -> dict[str, Any]:
    environment = templates_in(HERE)
    modules = (environment.get_template(file.name).module for file in HERE.glob("*.html"))
    return {name: macro for module in modules for name, macro in vars(module).items()}


def card(macro: str, **values: Any) -> Card:
    """One of the macros in the HTML files beside this one, filled in."""
    return Card(str(_macros()[macro](**values)))


def percent(share: float, digits: int = 1) -> str:
    return "–" if pd.isna(share) else f"{share:.{digits}%}"


def decimal(value: float, digits: int = 2) -> str:
    return "–" if pd.isna(value) else f"{value:.{digits}f}".replace("-", "−")


def significant(value: float) -> str:
    """Three digits, without an exponent."""
    if pd.isna(value):
        return "–"
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def points(share: float) -> str:
    """A difference of accuracies, with its sign."""
    return "–" if pd.isna(share) else f"{100 * share:+.1f}".replace("-", "−")


def count(number: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= 0.9995 * size:
            return f"{number / size:.3g} {unit}"
    return f"{number:.0f}"
