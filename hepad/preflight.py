"""The checks of a hunt's settings and input columns that come before any job."""

from collections.abc import Iterable
from pathlib import Path

from hepad.config import DatasetSettings, HuntConfig
from hepad.core.errors import InputError
from hepad.search.methods import Method


def check_options(methods: Iterable[Method], *, has_frozen: bool, has_reference: bool) -> None:
    """Raise `InputError` if frozen models or a reference sample would have no effect on any of `methods`."""
    methods = list(methods)
    names = ", ".join(method.name for method in methods)
    if has_frozen and not any(method.trains_once for method in methods):
        raise InputError(f"frozen: {names} cannot take frozen models; only scorers such as gan_ae and pae do")
    if has_reference and all(method.uses_smooth_model for method in methods):
        raise InputError(f"reference: {names} cannot take a reference sample; inclusive and the scorers do")


def check_columns(config: HuntConfig, settings: DatasetSettings) -> None:
    """Raise `InputError` if an existing input file lacks a column that `settings` name, or is unreadable."""
    from hepad.jets.extraction import preview_features  # Snakemake must start without pandas and Numba
    from hepad.loading import define_analysis, make_source

    for paths, weights in ((settings.files, False), (settings.reference, True)):
        if paths and all(map(Path.is_file, paths)):
            preview = preview_features(make_source(paths, settings, weights=weights))
            define_analysis(list(preview), (), config, settings)
