"""The section that records what a hunt read, and what it takes to repeat it."""

import re
from collections.abc import Iterator
from itertools import batched, chain
from typing import Any

from hepad.data.location import join_names
from hepad.report.document import Block, Heading, Paragraph, Table
from hepad.search.hunt import Hunt
from hepad.search.verdict import count_quantities

_EMBEDDING_INDEX = re.compile(r"(?<=_embedding)\d+$")
_MAX_FILES = 4
_PAIRS_PER_ROW = 3
_MAX_NAMES = 80  # in one list of columns; result.json has them all


def build_provenance_section(hunt: Hunt) -> Iterator[Block]:
    """Yield the inputs of `hunt`, its cut flow, features, settings and versions. Nothing shows an excess."""
    yield Heading("Inputs, settings and versions")
    if hunt.files:
        yield Paragraph(f"Input: {join_names(hunt.files, _MAX_FILES)}.")
    total = max(hunt.cut_flow.values(), default=1)
    rows = [(step, f"{count:,}", f"{count / total:.1%}") for step, count in hunt.cut_flow.items()]
    if rows:
        yield Table(("Events that are", "Number", "Fraction"), rows)
    for note in hunt.notes:
        yield Paragraph(f"Note: {note}.")
    yield from _build_features_section(hunt)
    yield from _build_mapping_section(hunt)
    yield Paragraph(f"Versions: {', '.join(map(' '.join, hunt.versions.items()))}.")
    yield Table(("Section", "Settings"), list(_list_settings(hunt.settings)))


def build_left_out_methods_section(hunt: Hunt) -> Iterator[Block]:
    """Yield a note for each reason why methods of `hunt` did not run in some channel."""
    methods_by_reason: dict[str, list[str]] = {}
    for result in hunt.results:
        # Among many spectra, each one that is left out is listed elsewhere.
        is_listed_elsewhere = result.channels and count_quantities(hunt.results) > 1
        for reason in () if is_listed_elsewhere else result.left_out.values():
            methods_by_reason.setdefault(reason, []).append(result.method)
    for reason, methods in methods_by_reason.items():
        yield Paragraph(f"Not run: {', '.join(dict.fromkeys(methods))} ({reason}).", "note")


def _build_features_section(hunt: Hunt) -> Iterator[Block]:
    methods_by_features: dict[str, list[str]] = {}
    for method, features in hunt.features.items():
        if features:
            names = {_EMBEDDING_INDEX.sub("*", name) for name in features}
            methods_by_features.setdefault(join_names(sorted(names), _MAX_NAMES), []).append(method)
    if methods_by_features:
        rows = [(", ".join(methods), features) for features, methods in methods_by_features.items()]
        yield Table(("Method", "Features used"), rows)
    if hunt.excluded_features:
        yield Table(("Feature left out", "Reason"), list(hunt.excluded_features.items()))
    if hunt.ignored_columns:
        yield Paragraph(
            f"Ignored columns of the input: {join_names(list(hunt.ignored_columns), _MAX_NAMES)}."
        )


def _build_mapping_section(hunt: Hunt) -> Iterator[Block]:
    """Yield the column or branch of the input that each quantity was read from."""
    configured = (hunt.settings.get("input") or {}).get("columns", {})
    pairs = [(quantity, configured.get(column, column)) for quantity, column in hunt.mapping]
    renamed = [pair for pair in pairs if pair[0] != pair[1]][:_MAX_NAMES]
    if renamed:
        column_count = min(len(renamed), _PAIRS_PER_ROW)
        renamed += [("", "")] * (-len(renamed) % column_count)
        rows = [list(chain(*row)) for row in batched(renamed, column_count, strict=True)]
        yield Table(("Quantity", "Read from") * column_count, rows)
    if unchanged := [quantity for quantity, column in pairs if quantity == column]:
        yield Paragraph(f"Read from columns of the same name: {join_names(unchanged, _MAX_NAMES)}.")


def _list_settings(settings: dict[str, Any], section: str = "config") -> Iterator[tuple[str, str]]:
    values = {key: value for key, value in settings.items() if not isinstance(value, dict)}
    if values:
        yield (
            section,
            "; ".join(f"{key}:\N{NO-BREAK SPACE}{_format_setting(value)}" for key, value in values.items()),
        )
    for key, value in settings.items():
        if key not in values:
            yield from _list_settings(value, f"{section}.{key}".removeprefix("config."))


def _format_setting(value: Any) -> str:
    """Return `value` in the flow style of a YAML config."""
    if isinstance(value, list):
        return f"[{', '.join(map(_format_setting, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_format_setting(entry)}" for key, entry in value.items()) + "}"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
