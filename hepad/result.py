"""The result of a hunt in Python: its record, with the events, a plot and a notebook display."""

import html
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hepad.analysis.channel import split_channels
from hepad.config import DatasetSettings
from hepad.core.parallel import get_core_count
from hepad.loading import extract_dataset, list_inputs
from hepad.report.text import format_excesses
from hepad.review.context import HuntContext
from hepad.search.diagnostics import Diagnostics, compute_diagnostics
from hepad.search.event_list import describe_events, list_events
from hepad.search.hunt import Hunt

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_METHOD_COLUMNS = ["verdict", "global_z", "local_z", "channel", "window", "observed", "expected", "selection"]


class HuntResult(Hunt):
    """A `Hunt`, with the events that it searched."""

    def __init__(self, hunted: HuntContext, settings: DatasetSettings) -> None:
        super().__init__(**vars(hunted.hunt))
        self.hunted = hunted
        self.dataset_settings = settings
        self._dataset = hunted.dataset
        self._analysis = hunted.analysis

    @cached_property
    def events(self) -> pd.DataFrame:
        """The content of `events.parquet`: identifiers, the mass, each method's score, and `selected`."""
        return list_events(self, self._dataset, self._analysis)

    @cached_property
    def diagnostics(self) -> Diagnostics | None:
        """The report's histograms of the leading excess and its side bands."""
        return compute_diagnostics(self, self._dataset, self._analysis)

    def apply_selection(self, files: Any, *, threads: int | None = None) -> pd.DataFrame:
        """Apply the leading selection to other events, such as a signal sample, with nothing refitted.

        `files` is what `hepad.hunt` takes. Returns a row for each preselected event, whose `passed` is true
        within the selection, and `selected` within the selection and the window.
        """
        finding = self.finding
        tables = []
        context = self.hunted.load_context(finding.method, finding.channel)
        events = extract_dataset(
            list_inputs(files),
            self.dataset_settings,
            threads or get_core_count(),
            context.method.needs_images,
            weights=True,
            era=self.hunted.leading_era or None,
        )
        leading = self.hunted.restrict_to_leading()
        for channel in split_channels(leading.preselect_for_finding(events), leading.analysis):
            is_passed = np.full(len(channel), channel.name == finding.channel)
            if is_passed.any() and finding.test.definition:
                is_passed = finding.test.definition.compute_mask(channel, context)
            is_selected = is_passed & finding.test.hunt.bump.window.contains(channel.mass)
            tables.append(
                describe_events(channel, leading.analysis).assign(passed=is_passed, selected=is_selected)
            )
        return pd.concat(tables).sort_index().reset_index(drop=True)

    def plot(self, axes: Axes | None = None) -> Figure:
        """Draw the leading spectrum on `axes`, or on a new figure, and return the figure."""
        from matplotlib import pyplot

        from hepad.report.spectra import format_axis_label, plot_spectrum

        finding = self.finding
        axes = axes or pyplot.subplots(figsize=(7, 5.5))[1]
        plot_spectrum(axes, finding.test.hunt, format_axis_label(finding.variable))
        axes.set_title(f"{self.label}\n{finding.method}: {finding.test.selection}", parse_math=False, size=10)
        return axes.get_figure(root=True)  # type: ignore[return-value]

    def __repr__(self) -> str:
        return f"<Hunt in {self.label}: {format_excesses(self.summary())[0]}>"

    def _repr_html_(self) -> str:
        summary = self.summary()
        methods = pd.DataFrame.from_dict(summary["methods"], orient="index")[_METHOD_COLUMNS]
        notes = [*self.notes, *(f"{name} {reason}" for name, reason in self.excluded_features.items())]
        paragraphs = "".join(f"<p>{html.escape(text)}</p>" for text in (format_excesses(summary)[0], *notes))
        return (
            f"<h4>{html.escape(self.label)}</h4>{paragraphs}{methods.to_html(float_format='{:.1f}'.format)}"
        )
