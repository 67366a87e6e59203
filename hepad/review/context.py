"""A finished hunt with its events, and all that it takes to apply its selections to other events."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from hepad.analysis.channel import Channel, list_region_columns, split_channels
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.analysis.expression import parse_expression
from hepad.analysis.preselection import apply_preselection
from hepad.core.errors import InputError, Unsupported
from hepad.search.combination.restriction import restrict_to_leading
from hepad.search.frozen import FrozenModels, load_frozen
from hepad.search.hunt import Hunt
from hepad.search.methods import Method
from hepad.search.selections import ScoreSelection, SelectionContext
from hepad.search.settings import HuntSettings
from hepad.search.verdict import count_quantities


@dataclass(frozen=True)
class HuntContext:
    """The record of a hunt, and what it was made from."""

    hunt: Hunt
    dataset: Dataset
    analysis: Analysis
    settings: HuntSettings
    methods: Mapping[str, Method]
    models: Mapping[str, Mapping[str, FrozenModels]] | Path  # by method and region, or their directory

    @cached_property
    def channels(self) -> dict[str, Channel]:
        """The hunted channels, by name."""
        return {channel.name: channel for channel in split_channels(self.dataset, self.analysis)}

    @property
    def leading_era(self) -> str:
        """The era of the leading test; empty without eras."""
        return self.analysis.find_channel(self.hunt.finding.channel)[0].era

    def restrict_to_leading(self) -> HuntContext:
        """Return the context with only the leading quantity, if the hunt searched several."""
        hunt, _, analysis = restrict_to_leading(self.hunt, self.dataset, self.analysis)
        return self if hunt is self.hunt else replace(self, hunt=hunt, analysis=analysis)

    def restrict_to_claim(self) -> HuntContext:
        """Return `restrict_to_leading` if the hunt claims an excess in one of several main masses."""
        has_several_masses = count_quantities(self.hunt.results) > 1
        return self.restrict_to_leading() if self.hunt.finding.is_claim and has_several_masses else self

    def restrict_to_samples(self, samples: Iterable[Dataset]) -> HuntContext:
        """Return the context without each further final state whose columns one of `samples` lacks."""
        columns = set(self.dataset.table.names).intersection(*(sample.table.names for sample in samples))
        regions = tuple(
            region
            for region in self.analysis.regions
            if region.is_main or columns.issuperset(list_region_columns(self.dataset, region))
        )
        return replace(self, analysis=replace(self.analysis, regions=regions or self.analysis.regions))

    def load_context(self, method: str, channel: str) -> SelectionContext:
        """Return what the selections of `method` in `channel` need, with its trained models if it has any."""
        region = self.analysis.find_channel(channel)[0]
        models = None
        if isinstance(self.models, Path):
            with suppress(Unsupported):  # the method has no models, or none that can be stored
                models = load_frozen(self.methods[method], region.name, self.models)
        else:
            models = self.models.get(method, {}).get(region.name)
        return SelectionContext(self.methods[method], self.settings, models)

    def require_columns(self, events: Dataset, columns: Iterable[str] = ()) -> None:
        """Raise `InputError` unless `events` have `columns`, and those that define the channels."""
        required = {*columns, *self.analysis.user_features}
        selections = {self.analysis.selection, *(region.full_selection for region in self.analysis.regions)}
        tests = (test for result in self.hunt.results for entry in result.channels for test in entry.tests)
        selections |= {
            test.definition.preselection for test in tests if isinstance(test.definition, ScoreSelection)
        }
        for selection in filter(None, selections):
            required.update(parse_expression(selection).columns)
        required.update(variable.column for variable in self.analysis.variables)
        if missing := required.intersection(self.dataset.table.names) - set(events.table.names):
            message = f"{', '.join(events.provenance.files)}: no column {min(missing)}, which the hunt used"
            advice = self.analysis.final_state.get_missing_column_advice(missing)
            raise InputError(f"{message}; {advice}" if advice else message)

    def preselect_for_finding(self, events: Dataset) -> Dataset:
        """Return those of the other `events` that pass the preselection, given the leading test's columns."""
        finding = self.hunt.finding
        if finding.test.definition is None and finding.test.rows is not None:
            raise InputError("this result was stored without its selection; run the hunt again")
        identifiers = self.dataset.provenance.identifiers  # a simulation may lack them
        identity = [name for name in self.analysis.identity_columns if name not in identifiers]
        self.require_columns(events, [*self.hunt.features[finding.method], *identity])
        return apply_preselection(events, self.analysis)
