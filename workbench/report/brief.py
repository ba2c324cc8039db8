"""What a report was asked to be. It is stored in the page, so that it can be made again."""

from typing import Literal

from pydantic import BaseModel

FORMAT_VERSION = 1
"""Raise it when a fact is added. A fact's name and its wording as text never change."""


class Chosen(BaseModel):
    """An image that the user chose, by its hash."""

    key: str
    note: str = ""
    is_about_another: bool = False
    """Whether the note was written while another student was on show."""


class Brief(BaseModel):
    format_version: int = FORMAT_VERSION
    kind: Literal["audit", "decision"]
    title: str | None = None
    teacher: str
    teacher_sha256: str
    seed: int
    sample_size: int
    photos: bool = True
    chosen: list[Chosen] = []
    limits: dict[str, float] = {}
    cases: int = 0
    runs: list[str] = []
    exported: str | None = None
    """The file's name."""
    basis: str = ""
    """A hash of what else the findings rest on: the other teachers, and any history."""
    images: dict[str, str] = {}
    """For each split that is small enough, the start of every image's hash, run together."""
