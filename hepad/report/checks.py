"""The checks of every background model, with their values and limits."""

from collections import Counter
from collections.abc import Iterator, Sequence

from hepad.report.document import Block, Heading, Paragraph, Table
from hepad.report.formatting import append_unit, format_source, format_window
from hepad.search.hunt import Hunt
from hepad.search.results import SelectionResult
from hepad.stats.checks import Check

_COLUMN_COUNT = 3  # for the most frequent checks; any other gets a row
SIGMA_EXPLANATION = (
    "A goodness of fit or a spurious signal is in standard deviations, and is 0 for any p-value above 0.5."
)
_EXPLANATIONS = {  # by the start of a check's name
    "goodness of fit": SIGMA_EXPLANATION,
    "gain in": "A ratio of gains below 1 means that a peak fits the excess better than the alternative does: "
    "a smooth change of the background, or an artefact such as a step.",
}


def build_checks_section(hunt: Hunt) -> Iterator[Block]:
    """Yield the value and the limit of each check of each test of `hunt`, and why any fails."""
    tests = list(_list_tests(hunt))
    checks = [check for _, _, test in tests for check in test.checks]
    failure_count = sum(not check.passed for check in checks)
    yield Heading("Checks of the background models")
    outcome = f"Failed checks: {failure_count} of {len(checks)}." if failure_count else "Every check passes."
    sentences = [outcome, "A cell gives the value, then the limit. A test that fails a check claims nothing."]
    sentences += [
        text for prefix, text in _EXPLANATIONS.items() if any(c.name.startswith(prefix) for c in checks)
    ]
    yield Paragraph(" ".join(sentences))
    columns = [name for name, _ in Counter(check.name for check in checks).most_common(_COLUMN_COUNT)]
    rows = [
        (method, selection, *(_format_checks(test.checks, name) for name in columns))
        for method, selection, test in tests
    ]
    failed_rows = [
        index for index, (*_, test) in enumerate(tests) if any(c.name in columns for c in test.failures)
    ]
    yield Table(("Method", "Selection", *(name[0].upper() + name[1:] for name in columns)), rows, failed_rows)
    others = [
        (method, selection, check)
        for method, selection, test in tests
        for check in test.checks
        if check.name not in columns
    ]
    if others:
        yield Table(
            ("Method", "Selection", "Further check", "Value"),
            [(method, selection, check.name, _format_check(check)) for method, selection, check in others],
            [index for index, (*_, check) in enumerate(others) if not check.passed],
        )
    for method, selection, test in tests:
        for check in test.failures:
            yield Paragraph(f"{method} ({selection}): {check}.", "note")


def _list_tests(hunt: Hunt) -> Iterator[tuple[str, str, SelectionResult]]:
    """Yield the method and the selection of each test. The window tells a spectrum's excesses apart."""
    for result in hunt.completed_results:
        for channel in result.channels:
            method = format_source(hunt, result.method, channel.channel)
            for trial in (trial for trial in channel.tests if trial.checks):
                for test in (trial, *trial.further):
                    window = append_unit(format_window(test.hunt.bump.window), channel.variable)
                    yield method, f"{test.selection}, at {window}" if trial.further else test.selection, test


def _format_checks(checks: Sequence[Check], name: str) -> str:
    return ", ".join(_format_check(check) for check in checks if check.name == name)


def _format_check(check: Check) -> str:
    value = f"{check.value:.2f}" if abs(check.value) < 1e4 else f"{check.value:.2g}"
    limit = f"{check.limit:.3g}"
    if not check.passed and float(value) <= float(limit):  # rounding would hide the failure
        value, limit = f"{check.value:.6g}", f"{check.limit:.6g}"
    return f"{value}\N{NO-BREAK SPACE}{'≤' if check.passed else '>'}\N{NO-BREAK SPACE}{limit}"
