"""Everything that decides a run, validated once."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from workbench.distill.hints import HINT_METHODS
from workbench.errors import invalid, unknown


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise invalid(f"The {type(self).__name__.lower()}", error) from None

    def but(self, **changes: Any) -> Self:
        """A copy with these settings changed."""
        return type(self)(**dict(self) | changes)

    def __str__(self) -> str:
        return repr(self)

    def __repr__(self) -> str:
        """The call that builds it, without the settings that have their default."""
        fields = type(self).model_fields
        shown = {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in self
            if value != fields[key].default
        }
        arguments = ", ".join(f"{key}={value!r}" for key, value in shown.items())
        return f"wb.{type(self).__name__}({arguments})"


class Hint(_Settings):
    """Pull one layer of the student toward one layer of the teacher, both named by module path."""

    teacher_layer: str
    student_layer: str
    method: str = "attention"
    weight: float = Field(default=1.0, gt=0)
    """At 1, it pulls as hard at the start as the soft-label and task losses together."""

    @field_validator("method")
    @classmethod
    def _is_registered(cls, method: str) -> str:
        if method not in HINT_METHODS:
            raise unknown("hint method", method, HINT_METHODS)
        return method

    @property
    def title(self) -> str:
        return f"{self.method} {self.teacher_layer} → {self.student_layer}"


class Recipe(_Settings):
    """Loss = soft_weight · soft labels + hint_weight · hints + task_weight · labels."""

    teacher: str | None = None
    """By default, the study's first."""
    temperature: float = Field(default=4.0, gt=0)
    hints: tuple[Hint, ...] = ()
    soft_weight: float = Field(default=0.9, ge=0)
    hint_weight: float = Field(default=1.0, ge=0)
    task_weight: float = Field(default=0.1, ge=0)
    epochs: int = Field(default=5, ge=1)
    batch_size: int = Field(default=32, ge=2)
    learning_rate: float | None = Field(default=None, gt=0)
    """AdamW's peak rate; by default, chosen from the student's size and its gap to the teacher."""
    weight_decay: float = Field(default=0.01, ge=0)
    smallest_crop: float = Field(default=0.8, ge=0.05, le=1)
    """Views are random crops of between this share of the picture and all of it."""
    flip: bool = True
    seed: int = Field(default=0, ge=0, lt=2**31)

    @model_validator(mode="after")
    def _teaches_something(self) -> Self:
        if not (self.soft_weight or self.task_weight or (self.hint_weight and self.hints)):
            raise ValueError("every loss has weight 0, so nothing would be learnt")
        if len({hint.title for hint in self.hints}) < len(self.hints):
            raise ValueError("a hint is listed twice; list it once, with a higher weight")
        return self
