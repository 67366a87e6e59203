"""A box in the user's columns and units."""

import numpy as np

from hepad.analysis.channel import Channel
from hepad.core.types import Array
from hepad.search.boxes.cuts import CELL_COUNT, CELL_EDGES, COMBINATION, CUT_CELLS
from hepad.search.boxes.selection import BoxSelection
from hepad.search.scanning.ranks import RankTransform

_TYPICAL_FRACTION = (
    0.9  # of the selected events, which pass the bound that is quoted for a combination's term
)


def describe_box(selection: BoxSelection, selected: Channel, mass: float) -> str:
    """Return the cuts of `selection` as they are at `mass`, where it keeps the events `selected`."""
    box, columns = selection.box, selection.columns_by_index
    transform = RankTransform(selected, selection.calibration)
    cuts = box.remove_cut(COMBINATION).cuts
    text = " and ".join(_describe_cut(columns[feature], cut, transform, mass) for feature, cut in cuts)
    remarks = []
    if any(f"trend/{columns[feature]}" in selection.calibration for feature, _ in cuts):
        remarks.append(f"at {selected.variable.column} = {_format_value(mass)}")
    if box.unordered_pair:
        remarks.append(
            "or with {} and {} swapped".format(*(columns[feature] for feature in box.unordered_pair))
        )
    text += f" ({'; '.join(remarks)})" if remarks else ""
    terms = [_describe_term(columns[feature], sign, selected) for feature, sign in box.combination]
    return " and ".join([text, *terms] if text else terms)


def _describe_cut(name: str, cut: int, transform: RankTransform, mass: float) -> str:
    values = transform.members.events.read_column(name)
    if text := _describe_constant(name, values):
        return text
    first, stop = CUT_CELLS[cut].tolist()
    low, high = (
        transform.invert_rank(name, rank, mass)
        for rank in CELL_EDGES.take([first - 1, stop - 1], mode="clip")
    )
    if first == 0:
        text = f"{name} ≤ {_format_value(high)}"
    elif stop == CELL_COUNT:
        text = f"{name} ≥ {_format_value(low)}"
    else:
        digits = next((count for count in range(3, 6) if f"{low:.{count}g}" != f"{high:.{count}g}"), 6)
        text = f"{_format_value(low, digits)} ≤ {name} ≤ {_format_value(high, digits)}"
    return f"({text} or missing)" if np.isnan(values).any() else text


def _describe_term(name: str, sign: int, selected: Channel) -> str:
    """A combination trades one feature against another, so a term has a typical bound, and no exact one."""
    values = selected.events.read_column(name).astype(float)
    if text := _describe_constant(name, values):
        return text
    direction, relation = ("high", "≥") if sign > 0 else ("low", "≤")
    if not len(values):
        return f"{direction} {name}"
    bound = sign * np.nanquantile(sign * values, 1 - _TYPICAL_FRACTION, method="lower")
    alternative = " or missing" if sign < 0 and np.isnan(values).any() else ""
    return f"{direction} {name} (mostly {relation} {_format_value(bound)}{alternative})"


def _describe_constant(name: str, values: Array) -> str:
    """Return the one value of the column `name` that nearly all of `values` have; else an empty string."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(values) < 3 or counts.max() < _TYPICAL_FRACTION * len(values):
        return f"{name} is missing" if len(values) and np.isnan(values).all() else ""
    value = distinct[counts.argmax()]
    return f"{name} is missing" if np.isnan(value) else f"{name} = {_format_value(value, 6)}"


def _format_value(value: float, digits: int = 3) -> str:
    return f"{float(f'{value:.{digits}g}'):g}"
