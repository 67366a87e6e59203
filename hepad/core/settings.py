"""The base of every config section."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from hepad.core.errors import InputError


class Settings(BaseModel):
    """Immutable, and strict about unknown keys. A field's docstring is its entry in the config reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @classmethod
    def validate_config(cls, values: Any, source: str = "config") -> Self:
        """Return `values` as settings, or raise a one-line `InputError` that names `source` and the key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            cause = "unknown key" if first["type"] == "extra_forbidden" else first["msg"]
            cause = cause.removeprefix("Value error, ")
            raise InputError(f"{source}: {key}: {cause}" if key else f"{source}: {cause}") from None
