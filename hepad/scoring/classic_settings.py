"""Settings of the classic scorers."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from hepad.core.settings import Settings


class ClassicSettings(Settings):
    """The first five fields prepare the features, in their order. The rest belong to the detectors."""

    unit_rows: bool = False
    """Whether to scale each row to unit length, which makes distances those of angles."""
    standardise: bool = True
    """Whether to give each column zero mean and unit variance."""
    components: int | None = Field(default=None, ge=1)
    """How many principal components to keep; null skips the PCA."""
    whitening: float = Field(default=0.0, ge=0, le=1)
    """How far to equalise the variances of the principal axes: 0 not at all, 1 to Mahalanobis distances."""
    shrinkage: float = Field(default=0.1, gt=0)
    """What whitening first adds to every variance, in units of their mean."""
    neighbours: int = Field(default=2, ge=1)
    """How many nearest training rows `knn` averages its distance over."""
    lof_neighbours: int = Field(default=20, ge=1)
    """The size of the neighbourhood whose density `lof` compares."""
    contamination: float = Field(default=0.1, gt=0, le=0.5)
    """The fraction of training rows that `svm` and `envelope` may leave outside their boundary."""
    trees: int = Field(default=100, ge=1)
    """The number of trees of `forest`."""
    max_rows: int = Field(default=10_000, ge=2)
    """A larger training sample is subsampled to this size."""


class EmbeddedJetSettings(ClassicSettings):
    """A classic scorer of jet images that VGG-16 has embedded."""

    weights_folder: Annotated[Path, AfterValidator(Path.resolve)] | None = None
    """A directory with VGG-16's weights; null downloads them."""
