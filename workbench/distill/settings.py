"""Frozen, validated settings that print as the call that builds them."""

from itertools import product
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from workbench.errors import WorkbenchError, invalid


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise invalid(f"The {type(self).__name__.lower()}", error) from None

    def but(self, **changes: Any) -> Self:
        """A copy with these settings changed."""
        return type(self)(**dict(self) | changes)

    def varied(self, **options: Any) -> list[Self]:
        """A copy for each combination, as in `varied(temperature=[2, 4], hints=[[], [hint]])`."""
        for name, values in options.items():
            if isinstance(values, str | Settings) or not hasattr(values, "__len__"):
                raise WorkbenchError(f"{name}= is one value; give a list of the values to try.")
        combinations = product(*options.values())
        return [self.but(**dict(zip(options, one, strict=True))) for one in combinations]

    def __str__(self) -> str:
        return repr(self)

    def __repr__(self) -> str:
        fields = type(self).model_fields
        shown = {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in self
            if value != fields[key].default
        }
        arguments = ", ".join(f"{key}={value!r}" for key, value in shown.items())
        return f"wb.{type(self).__name__}({arguments})"
