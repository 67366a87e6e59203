"""A result's summary as lines of text. It imports nothing, so that any command can use it."""

from typing import Any


def format_verdict(summary: dict[str, Any], names_variable: bool = False) -> str:
    """Return one line with the verdict, significance and window of `summary`, as `result.json` has them."""
    bound = "at least " if summary["is_bound"] and summary["global_z"] else ""
    significance = "{global_z:.1f} sigma global, {local_z:.1f} local".format_map(summary)
    window = "{window[0]:g} to {window[1]:g} ({observed} events, {expected:.1f} expected)".format_map(summary)
    reason = f"; {summary['reason']}" if summary["reason"] else ""
    variable = f"{summary['variable']} " if names_variable else ""
    shape = "" if summary.get("has_peak", True) else ", with no peak"
    if summary.get("is_tail"):
        shape = ", with no peak: it grows towards high mass"
    return f"{summary['verdict']}: {bound}{significance}, in {variable}{window}{shape}{reason}"


def format_excesses(summary: dict[str, Any]) -> list[str]:
    """Return a line for the verdict of `summary`, then for each further excess and known process."""
    first_variables = {spectrum["variable"] for spectrum in summary.get("spectra", ())[:1]}
    has_other_variable = any({excess["variable"]} != first_variables for excess in summary["excesses"])
    names_variable = summary.get("variable_count", 1) > 1 or bool(first_variables and has_other_variable)
    further = [f"also {format_verdict(excess, names_variable)}" for excess in summary["excesses"][1:]]
    known = [
        "note: an excess is compatible with {compatible_with}, and is no claim".format_map(process)
        for process in summary.get("known_processes", ())
    ]
    return [format_verdict(summary, names_variable), *further, *known]


def format_coverage(summary: dict[str, Any]) -> list[str]:
    """Return a line that counts the spectra of `summary`; none if it is of a single variable."""
    if summary.get("variable_count", 1) < 2:
        return []
    failure_count = len({entry["channel"] for entry in summary["untested"] if entry["has_failed_check"]})
    skipped_count = sum(not entry["has_failed_check"] for entry in summary["untested"])
    return [
        f"note: {summary['spectrum_count']} spectra were searched, of which {failure_count} fail a check, "
        f"and {skipped_count} more could not be; see `untested` in the result"
    ]
