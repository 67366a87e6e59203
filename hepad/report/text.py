"""A result's summary as lines of text. It imports nothing, so that any command can use it."""

from typing import Any


def format_verdict(summary: dict[str, Any]) -> str:
    """Return one line with the verdict, significance and window of `summary`, as `result.json` has them."""
    bound = "at least " if summary["is_bound"] and summary["global_z"] else ""
    significance = "{global_z:.1f} sigma global, {local_z:.1f} local".format_map(summary)
    window = "{window[0]:g} to {window[1]:g} ({observed} events, {expected:.1f} expected)".format_map(summary)
    reason = f"; {summary['reason']}" if summary["reason"] else ""
    return f"{summary['verdict']}: {bound}{significance}, in {window}{reason}"
