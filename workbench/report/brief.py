"""What a report was asked to be. It is stored in the page, so that it can be made again."""

from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

FORMAT_VERSION = 1
"""Raise it when a fact is added. A fact's name and its wording as text never change."""


class Chosen(BaseModel):
    """An image that the user chose, by its hash."""

    key: str
    name: str
    is_new: bool = False
    """Whether it was handed in, and so has no label."""
    note: str = ""
    is_about_another: bool = False
    """Whether the note was written while another student was on show."""


class Brief(BaseModel):
    format_version: int = Field(default=FORMAT_VERSION, ge=1)
    kind: Literal["audit", "decision"]
    title: str | None = None
    teacher: str
    teachers: dict[str, str]
    """The hash of each one's weights; the findings may rest on all of them."""
    seed: int
    sample_size: int
    photos: bool = True
    chosen: list[Chosen] = []
    limits: dict[str, float] = {}
    cases: int = 0
    runs: list[str] = []
    exported: str | None = None
    """The file's name."""
    has_history: bool = False
    images: dict[str, str] = {}
    """For each split that is small enough, the start of every image's hash, run together."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.teacher not in self.teachers or (self.kind == "decision" and len(self.chosen) != 1):
            raise ValueError("its record contradicts itself")
        return self
