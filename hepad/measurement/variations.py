"""The variations of a fit that the robustness page shows."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from hepad.core.errors import Unsupported
from hepad.core.types import Array
from hepad.measurement.record import Answer


@dataclass(frozen=True)
class FitOptions:
    """The choices of a peak's fit that are varied."""

    bin_scale: float = 1.0  # a factor on every bin width
    extra_terms: int = 0  # of the background's polynomials
    is_tightened: bool = False  # whether the final state's own cuts are tighter than the reported ones


VARIATIONS = {
    "coarser bins": FitOptions(bin_scale=1.5),
    "finer bins": FitOptions(bin_scale=0.75),
    "higher-order background": FitOptions(extra_terms=1),
}


def compute_variations(
    fit_answer: Callable[[FitOptions, int | None], Answer], variations: Mapping[str, FitOptions] = VARIATIONS
) -> dict[str, Answer]:
    """Return, by name, the result of `fit_answer` under `variations` and on each half, where it has one.

    `fit_answer` takes the options, and the parity of the table rows to fit or None for all of them.
    """
    arguments: dict[str, tuple[FitOptions, int | None]] = {
        name: (options, None) for name, options in variations.items()
    }
    arguments |= {"even events": (FitOptions(), 0), "odd events": (FitOptions(), 1)}
    answers = {}
    for name, (options, parity) in arguments.items():
        with suppress(Unsupported):
            answers[name] = fit_answer(options, parity)
    return answers


def select_parity(rows: Array, parity: int | None) -> Array | slice:
    """Return an index for those of `rows` that have this `parity`, or for all if it is None."""
    return slice(None) if parity is None else rows % 2 == parity
