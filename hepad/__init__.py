"""Model-agnostic resonance searches in collider data, with calibrated significances."""

from importlib import import_module

__version__ = "0.2.0"
__all__ = [
    "bumphunt",
    "compare_methods",
    "confirm",
    "features",
    "hunt",
    "limits",
    "load_result",
    "validate",
    "write_report",
]
_MODULES = {"bumphunt": "spectrum_api", "compare_methods": "study_api"} | dict.fromkeys(
    ("confirm", "limits", "validate"), "review_api"
)


def __getattr__(name: str) -> object:
    """Import the API on first use, so that the command line starts at once."""
    if name in __all__:
        return getattr(import_module(f"hepad.{_MODULES.get(name, 'api')}"), name)
    raise AttributeError(f"module 'hepad' has no attribute {name!r}")
