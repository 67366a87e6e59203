"""A hunt in several quantities, restricted to some of its channels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hepad.analysis.channel import select_channel
from hepad.analysis.dataset import Dataset
from hepad.analysis.definitions import Analysis
from hepad.search.findings import CombinedFindings, make_reference
from hepad.search.hunt import Hunt
from hepad.search.results import MethodResult
from hepad.search.verdict import combine_channels


def restrict_hunt(hunt: Hunt, channel_names: Sequence[str]) -> Hunt:
    """Return `hunt` with only the channels `channel_names`, in that order. They include the leading one.

    The leading test and the excesses keep the p-values that are corrected for every channel.
    """
    results = tuple(_restrict_result(result, channel_names) for result in hunt.results)
    excesses = [
        replace(excess, appearances=()) for excess in hunt.excesses if excess.channel in channel_names
    ]
    findings = CombinedFindings(
        leading=make_reference(replace(hunt.finding, appearances=()), results),
        by_method=tuple(
            make_reference(combine_channels(entry), results) for entry in results if entry.channels
        ),
        excesses=tuple(make_reference(excess, results) for excess in excesses),
    )
    fields = {name: getattr(hunt, name) for name in Hunt.__dataclass_fields__}
    return replace(Hunt(**fields), results=results, findings=findings)


def restrict_to_leading(hunt: Hunt, dataset: Dataset, analysis: Analysis) -> tuple[Hunt, Dataset, Analysis]:
    """Return `hunt` of `dataset` and its `analysis`, as if only the leading quantity had been searched.

    Where that quantity's regions share events, only the leading region is kept.
    """
    finding = hunt.finding
    quantity = finding.variable.quantity
    if not any(variable.quantity for variable in analysis.variables):
        return hunt, dataset, analysis
    is_overlapping = any(quantity in result.overlapping_quantities for result in hunt.results)
    candidates = [analysis.find_channel(finding.channel)[0]] if is_overlapping else analysis.regions
    regions = [
        replace(region, variables=(variable,))
        for region in candidates
        for variable in region.variables
        if variable.quantity == quantity
    ]
    analysis = replace(analysis, regions=tuple(regions))
    hunt = restrict_hunt(hunt, [region.get_channel_name(*region.variables) for region in regions])
    results = tuple(_restore_rankings(result, dataset, analysis) for result in hunt.results)
    return replace(hunt, results=results), dataset, analysis


def _restrict_result(result: MethodResult, channel_names: Sequence[str]) -> MethodResult:
    index_by_name = {channel.channel: index for index, channel in enumerate(result.channels)}
    indices = [index_by_name[name] for name in channel_names if name in index_by_name]
    return replace(
        result,
        channels=tuple(result.channels[index] for index in indices),
        channel_weights=tuple(result.channel_weights[index] for index in indices),
        left_out={name: reason for name, reason in result.left_out.items() if name in channel_names},
    )


def _restore_rankings(result: MethodResult, dataset: Dataset, analysis: Analysis) -> MethodResult:
    """Return `result` with each channel's part of the ranking of its region."""
    channels = []
    for entry in result.channels:
        region, variable = analysis.find_channel(entry.channel)
        if (ranking := result.region_rankings.get(region.name)) is not None:
            rows = select_channel(dataset, region, variable).rows
            entry = replace(entry, ranking=ranking[np.isin(ranking, rows, kind="table")])
        channels.append(entry)
    return replace(result, channels=tuple(channels), region_rankings={})
