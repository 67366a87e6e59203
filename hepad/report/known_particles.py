"""The known particles that could explain a peak."""

import math

from hepad.search.verdict import Finding

# In GeV, from the Particle Data Group (2024).
_MASSES = {
    "the neutral pion": 0.135,
    "the K-short meson": 0.4976,
    "the eta meson": 0.5479,
    "the rho or omega meson": 0.78,
    "the phi meson": 1.0195,
    "the Lambda baryon": 1.1157,
    "a D meson": 1.867,
    "the J/psi": 3.0969,
    "the psi(2S)": 3.6861,
    "a B meson": 5.28,
    "the Bs meson": 5.3669,
    "the Upsilon(1S)": 9.4604,
    "the Upsilon(2S)": 10.0234,
    "the Upsilon(3S)": 10.3551,
    "the W boson": 80.37,
    "the Z boson": 91.19,
    "the Higgs boson": 125.2,
    "the top quark": 172.6,
}
_UNITS = {"MeV": 1e-3, "GeV": 1.0, "TeV": 1e3}  # in GeV
_MIN_TOLERANCE = 0.02  # of ln(mass)
_TOLERANCE_SIGMAS = 1.5  # resolutions; an uncalibrated mass, such as a groomed jet's, is off by about one


def list_known_particles(finding: Finding) -> list[str]:
    """Return the particles in the window of `finding`, or near its peak; none if its unit is unknown."""
    peak_mass, unit = finding.test.peak_mass, finding.variable.unit
    if peak_mass is None or unit not in _UNITS:
        return []
    tolerance = max(_MIN_TOLERANCE, _TOLERANCE_SIGMAS * (finding.variable.resolution or 0))
    low, high = finding.test.hunt.bump.window
    low = min(low, peak_mass * math.exp(-tolerance)) * _UNITS[unit]
    high = max(high, peak_mass * math.exp(tolerance)) * _UNITS[unit]
    return [name for name, mass in _MASSES.items() if low < mass < high]
