"""The checks of a hunt's settings and input columns that come before any job."""

from collections.abc import Iterable

from hepad.config import DatasetSettings, HuntConfig
from hepad.core.errors import InputError
from hepad.data.paths import RemotePath
from hepad.search.methods import Method

_MAX_CHECKED_FILES = 2  # the others are checked as they are read, so that each is opened once


def check_options(methods: Iterable[Method], *, has_frozen: bool, has_reference: bool) -> None:
    """Raise `InputError` if frozen models or a reference sample would have no effect on any of `methods`."""
    methods = list(methods)
    names = ", ".join(method.name for method in methods)
    if has_frozen and not any(method.trains_once for method in methods):
        raise InputError(f"frozen: {names} cannot take frozen models; only scorers such as gan_ae and pae do")
    if has_reference and all(method.uses_smooth_model for method in methods):
        raise InputError(f"reference: {names} cannot take a reference sample; inclusive and the scorers do")


def check_columns(config: HuntConfig, settings: DatasetSettings) -> None:
    """Raise `InputError` if one of the first input files is unreadable, or lacks a column of `settings`."""
    from hepad.jets.extraction import preview_features  # Snakemake must start without pandas and Numba
    from hepad.loading import define_analysis, make_source

    samples = [(era.files, False) for era in settings.eras.values() if era.files] or [(settings.files, False)]
    for paths, weights in (*samples, (settings.reference, True)):
        first_paths = paths[:_MAX_CHECKED_FILES]
        if first_paths and all(isinstance(path, RemotePath) or path.is_file() for path in first_paths):
            preview = preview_features(make_source(first_paths, settings, weights=weights))
            define_analysis(list(preview), (), config, settings)
