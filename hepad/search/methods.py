"""The table of methods. It imports a method's code only when the method runs."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from itertools import count
from typing import Any, Literal

from hepad.core.errors import InputError
from hepad.core.settings import Settings
from hepad.scoring.registry import SCORERS, make_scorer
from hepad.scoring.scorer import Scorer

ENTRY_POINT_GROUP = "hepad.methods"

ScorerFactory = Callable[[Settings | None, int], Scorer[Any]]  # from settings and a seed


@dataclass(frozen=True)
class Method:
    """One way from a channel's events to tested spectra."""

    name: str
    run: str  # module:function below hepad.search; see `execution.ChannelJob` for its signature
    inputs: Literal["mass", "features", "images", "embedded images"] = "features"
    make_scorer: ScorerFactory | None = None
    score_column: str | None = None
    # It scores each event once, before any cut, so that its scores and models can be stored or frozen.
    trains_once: bool = False
    # It tests against the smooth background model; the others can compare with a reference sample.
    uses_smooth_model: bool = False
    trials_weight: float = 1.0
    version: str = ""  # of the package that provides it, if that is not hepad

    @property
    def needs_images(self) -> bool:
        """Whether the inputs are jet images or their embeddings."""
        return self.inputs in ("images", "embedded images")


def _define_scorer_method(name: str) -> Method:
    entry, factory = SCORERS[name], partial(make_scorer, name)
    if entry.needs_signal_region:
        return Method(name, "weak_supervision:search_regions", make_scorer=factory, uses_smooth_model=True)
    return Method(name, "cuts:search_percentiles", entry.inputs, factory, trains_once=True)


METHODS: dict[str, Method] = {
    "inclusive": Method("inclusive", "inclusive:search_inclusive", inputs="mass"),
    "scan": Method("scan", "scan:search_hypotheses", uses_smooth_model=True, trials_weight=3.0),
    **{name: _define_scorer_method(name) for name in SCORERS},
}


def get_method(name: str) -> Method:
    """Return the method `name`, which is hepad's or comes from an installed package's entry point."""
    if name in METHODS:
        return METHODS[name]
    if name not in (plugins := _find_entry_points()):
        raise InputError(f"unknown method {name!r}: choose from {', '.join([*METHODS, *plugins])}")
    plugin = plugins[name]

    def make_plugin_scorer(settings: Settings | None, seed: int) -> Scorer[Any]:
        return _adapt_detector(plugin.load())(settings, seed)

    method = Method(name, "cuts:search_percentiles", make_scorer=make_plugin_scorer, trains_once=True)
    return replace(method, version=f"{plugin.value} {plugin.dist.version if plugin.dist else ''}")


def resolve_methods(choices: Iterable[object], score_columns: Iterable[str] = ()) -> dict[str, Method]:
    """Return the methods of a hunt by name.

    Each of `choices` is a method's name, a Scorer or a scikit-learn outlier detector; the last two may be
    classes. Each of `score_columns` adds a method that cuts on that column.
    """
    methods: dict[str, Method] = {}

    def make_unique(label: str) -> str:
        stem = re.sub(r"\W+", "_", label, flags=re.ASCII).strip("_") or "score"
        names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        return next(name for name in names if name not in {*METHODS, *_find_entry_points(), *methods})

    for choice in choices:
        if isinstance(choice, str):
            method = get_method(choice)
        else:
            name = make_unique((choice if isinstance(choice, type) else type(choice)).__name__)
            factory = _adapt_detector(choice)
            method = Method(name, "cuts:search_percentiles", make_scorer=factory, trains_once=True)
        methods[method.name] = method
    for column in score_columns:
        name = make_unique(column)
        methods[name] = Method(name, "cuts:search_score_column", inputs="mass", score_column=column)
    return methods


def get_trials_weight(name: str) -> float:
    """Return the trials weight of the method `name`; 1 for any that is not hepad's."""
    return METHODS[name].trials_weight if name in METHODS else 1.0


@cache
def _find_entry_points() -> dict[str, EntryPoint]:
    return {plugin.name: plugin for plugin in entry_points(group=ENTRY_POINT_GROUP)}


def _adapt_detector(detector: object) -> ScorerFactory:
    from hepad.search.detectors import adapt_detector

    return adapt_detector(detector)
