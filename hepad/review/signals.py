"""A simulated signal's samples, and their variations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from hepad.analysis.channel import Channel
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.analysis.eras import select_era
from hepad.analysis.expression import parse_expression
from hepad.analysis.table import FrameTable
from hepad.core.errors import InputError
from hepad.core.types import Array
from hepad.data.settings import WEIGHT_COLUMN
from hepad.review.settings import SignalSettings

MIN_EVENTS = 30
_MAX_CHOICE_EVENTS = 3000
_MAX_MEASURED_EVENTS = 40_000  # enough for an efficiency to about 1%


@dataclass(frozen=True)
class SignalSample:
    """Triggered events, which stand for `input_count` events of the input."""

    events: Dataset
    input_count: float
    analysis: Analysis
    era_fraction: float = 1.0  # of the signal's events in all eras, that are in this sample's era

    def select_channel(self, channel: Channel) -> tuple[Channel, Array]:
        """Return the preselected events that are in `channel`, and each one's fraction of the input."""
        events = self.events
        if self.analysis.selection:
            expression = parse_expression(self.analysis.selection)
            events = events.take(expression.compute_mask(events.read_exact_column))
        signal = channel.select_from(events)
        return signal, signal.events.read_weights() * (self.era_fraction / self.input_count)

    def take(self, indices: Array) -> SignalSample:
        """Return the events at `indices`, which have the same trigger efficiency as the others."""
        weights = self.events.read_weights()
        input_count = self.input_count * weights[indices].sum() / weights.sum()
        return replace(self, events=self.events.take(indices), input_count=input_count)

    def scale_weights(self, factors: Array) -> SignalSample:
        """Return the sample with each event's weight times its entry of `factors`."""
        table = self.events.table
        columns = {name: table.read_column(name) for name in table.names}
        weights = np.zeros(table.row_count)
        weights[self.events.rows] = self.events.read_weights() * factors
        return self._replace_columns(columns | {WEIGHT_COLUMN: weights})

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
        return self._replace_columns(columns)

    def _replace_columns(self, columns: dict[str, Array]) -> SignalSample:
        return replace(self, events=replace(self.events, table=FrameTable(pd.DataFrame(columns, copy=False))))


class SignalEvents(NamedTuple):
    """The nominal events of a signal, and those at -1 and 1 standard deviation of each named uncertainty."""

    nominal: Dataset
    variations: dict[str, tuple[Dataset, Dataset]]


class EraSamples(NamedTuple):
    """The samples of a signal in one era."""

    whole: SignalSample
    choice: SignalSample  # a part of `whole`, to choose a selection with
    measured: SignalSample  # an independent part, for the efficiency
    variations: dict[str, tuple[SignalSample, SignalSample]]


@dataclass(frozen=True)
class Signal:
    """A signal hypothesis and its simulated events."""

    settings: SignalSettings
    events: dict[str, SignalEvents]  # by era; under the empty name if one sample is for all eras

    @property
    def files(self) -> tuple[str, ...]:
        """The names of all of its inputs."""
        names = (name for events in self.iterate_datasets() for name in events.provenance.files)
        return tuple(dict.fromkeys(names))

    def iterate_datasets(self) -> Iterator[Dataset]:
        """Yield the nominal and the varied events of each era."""
        for nominal, variations in self.events.values():
            yield nominal
            for pair in variations.values():
                yield from pair

    def split_era(self, era: str, era_fraction: float, analysis: Analysis, seed: int) -> EraSamples:
        """Return the samples of `era`, which has `era_fraction` of the luminosity."""
        nominal, variations = self.events[era if era in self.events else ""]

        def make_sample(events: Dataset) -> SignalSample:
            members = select_era(events, era)
            if len(members) < MIN_EVENTS:
                scope = f" in the era {era}" if era else ""
                raise InputError(
                    f"{', '.join(events.provenance.files)}: {len(members)} triggered events{scope}, "
                    f"but a signal sample needs {MIN_EVENTS}"
                )
            sample = SignalSample(events, events.cut_flow["in the input"], analysis, era_fraction)
            return sample.take(np.isin(events.rows, members.rows))

        whole = make_sample(nominal)
        order = np.random.default_rng(seed).permutation(len(whole.events))
        count = min(len(order) // 3, _MAX_CHOICE_EVENTS)
        return EraSamples(
            whole,
            whole.take(order[:count]),
            whole.take(order[count : count + _MAX_MEASURED_EVENTS]),
            {name: (make_sample(down), make_sample(up)) for name, (down, up) in variations.items()},
        )


def clip_negative_bins(counts: Array) -> Array:
    """Return `counts` with no bin below 0, and scaled to the same sum, which clipping alone would bias."""
    positive = np.maximum(counts, 0)
    return positive * max(counts.sum(), 0) / max(positive.sum(), 1e-300)


def locate_peak(mass: Array, weights: Array) -> tuple[float, float]:
    """Return the weighted median of `mass`, and its Gaussian width over that, from the quartiles."""
    low, median, high = compute_quantiles(mass, weights, [0.25, 0.5, 0.75])
    return float(median), float((high - low) / 1.349 / median)


def compute_quantiles(values: Array, weights: Array, levels: list[float]) -> Array:
    """Return the quantiles of `values` at `levels`. Some `weights` may be negative."""
    order = np.argsort(values)
    cumulative = np.maximum.accumulate(np.cumsum(weights[order]))
    return values[order[cumulative.searchsorted(np.array(levels) * cumulative[-1]).clip(max=len(order) - 1)]]
