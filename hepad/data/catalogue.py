"""The published files of the LHC Olympics 2020 (arXiv:2101.08320), licensed CC BY 4.0."""

from dataclasses import dataclass, field

DEFAULT_SOURCE = "https://zenodo.org"

_RND, _BOXES = 6466204, 4536624
_RND_MASSES = {"mass": 3500.0, "heavy_jet_mass": 500.0, "light_jet_mass": 100.0}


@dataclass(frozen=True)
class RemoteFile:
    """A file of a Zenodo record. If `md5` is None, it is fetched from the record API."""

    name: str
    record: int
    md5: str | None


@dataclass(frozen=True)
class CatalogueEntry:
    """A published data set: its event files and, if there is one, its masterkey."""

    title: str
    files: tuple[RemoteFile, ...]
    masterkey: RemoteFile | None = None
    masses: dict[str, float] = field(default_factory=dict)  # of its signal, as the organisers published them


CATALOGUE: dict[str, CatalogueEntry] = {
    "rnd": CatalogueEntry(
        "LHC Olympics R&D set",
        (
            RemoteFile("events_anomalydetection_v2.h5", _RND, "629789d55813be3860781b084ae7f1de"),
            RemoteFile("events_anomalydetection_Z_XY_qqq.h5", _RND, "54e123a86143b668f9cb76905152a124"),
        ),
        masses=_RND_MASSES,
    ),
    "rnd_features": CatalogueEntry(
        "LHC Olympics R&D set, feature tables",
        (
            RemoteFile("events_anomalydetection_v2.features.h5", _RND, "271cf5e71fc756b2a8d2b32730689bdb"),
            RemoteFile(
                "events_anomalydetection_Z_XY_qqq.features.h5", _RND, "1e729f7dff225451182c28afaa4bb411"
            ),
        ),
        masses=_RND_MASSES,
    ),
    "background": CatalogueEntry(
        "LHC Olympics background set",
        (RemoteFile("events_LHCO2020_backgroundMC_Pythia.h5", _BOXES, None),),
    ),
    "bb1": CatalogueEntry(
        "LHC Olympics Black Box 1",
        (RemoteFile("events_LHCO2020_BlackBox1.h5", _BOXES, "847be306afd923a4ba30543070113627"),),
        RemoteFile("events_LHCO2020_BlackBox1.masterkey", _BOXES, "c5d9b1e75ce26fd820c1c99dfc874e92"),
        {"mass": 3823, "heavy_jet_mass": 732, "light_jet_mass": 378},
    ),
    "bb2": CatalogueEntry(
        "LHC Olympics Black Box 2",
        (RemoteFile("events_LHCO2020_BlackBox2.h5", _BOXES, "2e5dce598238789938cb31e9cd3e7a46"),),
    ),
    "bb3": CatalogueEntry(
        "LHC Olympics Black Box 3",
        (RemoteFile("events_LHCO2020_BlackBox3.h5", _BOXES, "ffc53e0c0b42e0f2c752ce48db74ce27"),),
        RemoteFile("events_LHCO2020_BlackBox3.masterkey", _BOXES, "51e275f122eb48b10ccc2c858dda358e"),
        {"mass": 4200, "intermediate_mass": 2217},
    ),
}

REMOTE_FILES: dict[str, RemoteFile] = {
    file.name: file for entry in CATALOGUE.values() for file in (*entry.files, entry.masterkey) if file
}
