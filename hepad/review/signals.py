"""A simulated signal sample, and its variations in the energy scale and resolution."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hepad.analysis.channel import Channel
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.analysis.expression import parse_expression
from hepad.analysis.table import FrameTable
from hepad.core.errors import InputError
from hepad.core.types import Array

MIN_EVENTS = 30
_MAX_CHOICE_EVENTS = 3000
_MAX_MEASURED_EVENTS = 40_000  # enough for an efficiency to about 1%


@dataclass(frozen=True)
class SignalSample:
    """Triggered events, which stand for `input_count` events of the input."""

    events: Dataset
    input_count: float
    analysis: Analysis

    def select_channel(self, channel: Channel) -> tuple[Channel, Array]:
        """Return the preselected events that are in `channel`, and each one's fraction of the input."""
        events = self.events
        if self.analysis.selection:
            expression = parse_expression(self.analysis.selection)
            events = events.take(expression.compute_mask(events.read_exact_column))
        signal = channel.select_from(events)
        return signal, signal.events.read_weights() / self.input_count

    def take(self, indices: Array) -> SignalSample:
        """Return the sample of the events at `indices`, which are drawn at random."""
        input_count = self.input_count * len(indices) / len(self.events)
        return replace(self, events=self.events.take(indices), input_count=input_count)

    def scale_energy(self, shift: float, smearing: float = 0.0, seed: int = 0) -> SignalSample:
        """Return the sample with the mass times 1 + `shift`, plus Gaussian noise of the width `smearing`.

        The final state says which columns follow. A negative `smearing` mirrors the noise.
        """
        table, rng = self.events.table, np.random.default_rng(seed)
        columns = {name: table.read_column(name) for name in table.names}
        variables = self.analysis.variables
        factors = self.analysis.final_state.draw_energy_factors(variables, table.row_count, smearing, rng)
        for name in factors.keys() & columns.keys():
            columns[name] = columns[name] * ((1 + shift) * factors[name])
        return replace(self, events=replace(self.events, table=FrameTable(pd.DataFrame(columns, copy=False))))


def split_signal(events: Dataset, analysis: Analysis, seed: int) -> tuple[SignalSample, SignalSample]:
    """Return a part of `events` to choose a selection with, and an independent part for its efficiency."""
    if len(events) < MIN_EVENTS:
        raise InputError(
            f"{', '.join(events.provenance.files)}: {len(events)} triggered events, "
            f"but a signal sample needs {MIN_EVENTS}"
        )
    sample = SignalSample(events, events.cut_flow["in the input"], analysis)
    order = np.random.default_rng(seed).permutation(len(events))
    count = min(len(events) // 3, _MAX_CHOICE_EVENTS)
    return sample.take(order[:count]), sample.take(order[count : count + _MAX_MEASURED_EVENTS])


def locate_peak(mass: Array, weights: Array) -> tuple[float, float]:
    """Return the weighted median of `mass`, and its Gaussian width over that, from the quartiles."""
    low, median, high = compute_quantiles(mass, weights, [0.25, 0.5, 0.75])
    return float(median), float((high - low) / 1.349 / median)


def compute_quantiles(values: Array, weights: Array, levels: list[float]) -> Array:
    """Return the quantiles of `values` at `levels`. Some `weights` may be negative."""
    order = np.argsort(values)
    cumulative = np.maximum.accumulate(np.cumsum(weights[order]))
    return values[order[cumulative.searchsorted(np.array(levels) * cumulative[-1]).clip(max=len(order) - 1)]]
