"""Every scorer by name. A scorer's module is imported only when it is used."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Literal

from hepad.core.errors import InputError
from hepad.core.settings import Settings
from hepad.scoring.classic_settings import ClassicSettings, EmbeddedJetSettings
from hepad.scoring.scorer import Scorer
from hepad.scoring.settings import CathodeSettings, CwolaSettings, GanAeSettings, PaeSettings


@dataclass(frozen=True)
class Entry:
    path: str  # module:class, below hepad.scoring
    settings: type[Settings] = Settings
    inputs: Literal["features", "images", "embedded images"] = "features"  # what it is given in a hunt
    needs_signal_region: bool = False


SCORERS: dict[str, Entry] = {
    "gan_ae": Entry("gan_ae:GanAe", GanAeSettings),
    "pae": Entry("pae:Pae", PaeSettings),
    "cwola": Entry("cwola:Cwola", CwolaSettings, needs_signal_region=True),
    "cathode": Entry("cathode:Cathode", CathodeSettings, needs_signal_region=True),
    "svm": Entry("classic:OneClassSvm", ClassicSettings),
    "lof": Entry("classic:LocalOutlierFactor", ClassicSettings),
    "forest": Entry("classic:IsolationForest", ClassicSettings),
    "envelope": Entry("classic:EllipticEnvelope", ClassicSettings),
    "knn": Entry("classic:NearestNeighbours", ClassicSettings),
    "image_gan_ae": Entry("gan_ae:GanAe", GanAeSettings, inputs="images"),
    "image_pae": Entry("pae:Pae", PaeSettings, inputs="images"),
    "image_knn": Entry("classic:NearestNeighbours", EmbeddedJetSettings, inputs="embedded images"),
}


def make_scorer(name: str, settings: Settings | None = None, seed: int = 0) -> Scorer[Any]:
    """An unfitted scorer, with its default settings unless others are given."""
    if name not in SCORERS:
        raise InputError(f"unknown scorer {name!r}: choose from {', '.join(SCORERS)}")
    entry = SCORERS[name]
    return resolve_name(f"hepad.scoring.{entry.path}")(settings or entry.settings(), seed)
