"""Settings of the image branch."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from hepad.core.settings import Settings
from hepad.embeddings.catalogue import BACKBONES, NoveltyMethod
from hepad.scoring.classic_settings import ClassicSettings

Protocol = Literal["simo", "miso", "in125"]

CIFAR10 = "cifar10"

_CLASSIC = ("svm", "envelope", "forest", "lof")
_ROWS = (
    "knn/dinov2",
    *(f"{scorer}/{embedding}" for embedding in ("gap512", "multi") for scorer in _CLASSIC),
    *("ganomaly", "svm/gan", "ganomaly_untrained", "dgan", "egan"),
)


def get_scoring_key(network: str) -> str:
    """Return the field of DetectorSettings that holds the classic scorers' settings for `network`."""
    return "dino_scoring" if network.startswith("dinov2") else "paper_scoring"


class EmbeddingSettings(Settings):
    """How pretrained networks are found and run."""

    weights_folder: Path | None = None
    """A directory with a subdirectory for each network, named as on the hub; null downloads the weights."""
    image_size: int | None = Field(default=None, ge=32, le=2048)
    """Images are resized to this many pixels a side; null takes each network's default size."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The number format; auto takes bfloat16 where the hardware has it."""
    cache: bool = True
    """Whether to keep each image file's features for later runs."""
    cache_folder: Path | None = None
    """Where to keep them; null takes the user's cache directory."""


class GenerativeSettings(Settings):
    """The size and training of GANomaly, EGAN and DGAN. The defaults take seconds a problem on one core."""

    width: int = Field(default=16, ge=1)
    """The channels of the first convolution. Each of the next two doubles them."""
    latent: int = Field(default=100, ge=1)
    """The length of the latent vector."""
    steps: int = Field(default=400, ge=0)
    """How many batches to train on."""
    batch_size: int = Field(default=32, ge=2)
    """The images in a batch."""
    learning_rate: float = Field(default=1e-3, gt=0)
    """Adam's step size."""


class PaperScoring(ClassicSettings):
    """The classic scorers after the PCA of Burlina, Joshi and Wang, normalised before and after it."""

    unit_rows: bool = True
    """Whether to scale each row to unit length, which makes distances those of angles."""
    components: int | None = Field(default=120, ge=1)
    """How many principal components to keep; null skips the PCA."""
    whitening: float = Field(default=1.0, ge=0, le=1)
    """How far to equalise the variances of the principal axes: 0 not at all, 1 to Mahalanobis distances."""


class DinoScoring(ClassicSettings):
    """The classic scorers on DINOv2, with defaults chosen on held-out training images of CIFAR-10."""

    unit_rows: bool = True
    """Whether to scale each row to unit length, which makes distances those of angles."""
    standardise: bool = False
    """Whether to give each column zero mean and unit variance."""
    whitening: float = Field(default=0.5, ge=0, le=1)
    """How far to equalise the variances of the principal axes: 0 not at all, 1 to Mahalanobis distances."""
    shrinkage: float = Field(default=1.0, gt=0)
    """What whitening first adds to every variance, in units of their mean."""
    neighbours: int = Field(default=10, ge=1)
    """How many nearest training rows `knn` averages its distance over."""


class DetectorSettings(Settings):
    """The settings of the embeddings, the generative models and the scorers."""

    embedding: EmbeddingSettings = EmbeddingSettings()
    """How pretrained networks are found and run."""
    generative: GenerativeSettings = GenerativeSettings()
    """The size and training of the generative models."""
    paper_scoring: PaperScoring = PaperScoring()
    """The classic scorers' settings on `gap512`, `multi` and `gan`."""
    dino_scoring: DinoScoring = DinoScoring()
    """The classic scorers' settings on `dinov2` and `dinov2_small`."""


class ImageSetSettings(Settings):
    """Where an image set is, and which novelty problems it defines."""

    source: Path | None = None
    """A directory or archive of class directories, or of `train` and `test`; null downloads CIFAR-10."""
    test_share: float = Field(default=0.3, gt=0, lt=1)
    """The fraction of each class to test on, if the source has no `train` and `test` directories."""
    protocols: tuple[Protocol, ...] = Field(default=("simo", "miso"), min_length=1)
    """Each class in turn is the inlier (simo), the outlier (miso), or that among random inliers (in125)."""
    inlier_classes: int = Field(default=10, ge=1)
    """How many inlier classes a problem of the in125 protocol draws."""


class NoveltySettings(DetectorSettings):
    """The benchmark behind `results/NAME_novelty.pdf`."""

    image_sets: dict[Annotated[str, Field(pattern=r"^[\w-]+$")], ImageSetSettings] = Field(
        {}, validate_default=True
    )
    """The image sets by name. `cifar10` is always there."""
    rows: tuple[str, ...] = Field(default=_ROWS, min_length=1)
    """The methods to run, each `scorer/embedding` or a generative baseline."""

    @field_validator("image_sets")
    @classmethod
    def _add_cifar(cls, sets: dict[str, ImageSetSettings]) -> dict[str, ImageSetSettings]:
        for name, image_set in sets.items():
            if image_set.source is None and name != CIFAR10:
                raise ValueError(f"{name} needs a source")
        return {CIFAR10: ImageSetSettings()} | sets

    @field_validator("rows")
    @classmethod
    def _validate_rows(cls, rows: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(NoveltyMethod.parse(row).name for row in rows))

    def group_rows_by_network(self) -> dict[str, list[str]]:
        """Return the names in `rows`, grouped by their backbone or generative model."""
        groups: dict[str, list[str]] = {}
        for row in self.rows:
            groups.setdefault(NoveltyMethod.parse(row).network, []).append(row)
        return groups

    def get_dependent_keys(self, network: str) -> set[str]:
        """Return the keys that the methods of `network` depend on, so that no other change reruns them."""
        return {"embedding" if network in BACKBONES else "generative", get_scoring_key(network)}
