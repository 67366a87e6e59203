"""Types shared by every layer."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import core_schema


class _AsList:
    """Lets pydantic save an array as nested lists, and load it again."""

    def __get_pydantic_core_schema__(self, *_: object) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            np.asarray, serialization=core_schema.plain_serializer_function_ser_schema(np.ndarray.tolist)
        )


Array = Annotated[NDArray[Any], _AsList()]


class Interval(NamedTuple):
    """The half-open range [low, high)."""

    low: float
    high: float

    def contains(self, values: Array) -> Array:
        """Return whether each of `values` is in the range."""
        return (values >= self.low) & (values < self.high)

    @property
    def centre(self) -> float:
        """The midpoint of the range."""
        return (self.low + self.high) / 2
