"""What the measurements and limits of release 0.1.0 implied, and did not store."""

from hepad.migration import JsonObject

_JET_RESOLUTION = 0.045
_AXES = {
    "daughters": ("$m_{jj}$ [GeV]", "Heavy jet mass [GeV]", "Light jet mass [GeV]"),
    "pair": ("$m_{jjj}$ [GeV]", "Jet pair mass / $m_{jjj}$"),
    "plain": ("$m_{jj}$ [GeV]",),
}


def add_axis_labels(measurement: JsonObject) -> JsonObject:
    """Return the record `measurement` with the key `axis_labels`."""
    return measurement | {"axis_labels": _AXES.get(measurement["kind"], ())}


def add_peak_resolution(limits: JsonObject) -> JsonObject:
    """Return the record `limits` with the key `resolution`, which one for jets may lack."""
    return {"resolution": _JET_RESOLUTION} | limits
