"""The embeddings and baselines by name, and their networks."""

from dataclasses import dataclass

from hepad.core.errors import InputError
from hepad.scoring.registry import SCORERS


@dataclass(frozen=True)
class Backbone:
    """A pretrained network."""

    repository: str  # on the Hugging Face hub
    revision: str  # a commit hash, so that a later upload cannot change the results
    files: tuple[str, ...]
    network: str  # a class in hepad.embeddings.networks
    size: int  # images are resized to this many pixels a side


@dataclass(frozen=True)
class Embedding:
    """The features that are taken from a backbone."""

    backbone: str
    last_columns: int = 0  # how many of the backbone's outputs to keep, from the end; 0 keeps all


WEIGHTS_FILE = "model.safetensors"
_DINO_FILES = (WEIGHTS_FILE, "config.json")

BACKBONES = {
    "dinov2": Backbone(
        "facebook/dinov2-with-registers-base",
        "a1d738ccfa7ae170945f210395d99dde8adb1805",
        _DINO_FILES,
        "Dino",
        224,
    ),
    "dinov2_small": Backbone(
        "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", _DINO_FILES, "Dino", 224
    ),
    "vgg16": Backbone(
        "timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", (WEIGHTS_FILE,), "Vgg", 128
    ),
}
PRETRAINED = {
    "dinov2": Embedding("dinov2"),
    "dinov2_small": Embedding("dinov2_small"),
    "gap512": Embedding("vgg16", last_columns=512),
    "multi": Embedding("vgg16"),
}
GAN = "gan"  # the latent vector of a GANomaly, trained on the inliers
EMBEDDINGS = (*PRETRAINED, GAN)
BASELINES = ("ganomaly", "ganomaly_untrained", "egan", "dgan")  # these score pixels, with no embedding

DEFAULT_EMBEDDING = "dinov2"
DEFAULT_SCORER = "knn"


def get_pretrained_embedding(name: str) -> Embedding:
    """Return the embedding called `name`, or raise InputError."""
    if name not in PRETRAINED:
        raise InputError(f"unknown pretrained embedding {name!r}: choose from {', '.join(PRETRAINED)}")
    return PRETRAINED[name]


@dataclass(frozen=True)
class NoveltyMethod:
    """A scorer on an embedding, or a generative baseline on pixels: one row of the results table."""

    scorer: str
    embedding: str | None = None

    @classmethod
    def parse(cls, name: str) -> NoveltyMethod:
        """Return the method for `name`, which is `scorer/embedding` or the name of a baseline."""
        scorer, _, embedding = name.partition("/")
        usable = [name for name, entry in SCORERS.items() if not entry.needs_signal_region]
        if scorer in BASELINES:
            if embedding:
                raise InputError(f"{scorer} scores pixels, so it takes no embedding")
            return cls(scorer)
        if scorer not in usable:
            raise InputError(f"no image scorer {scorer!r}: choose from {', '.join([*usable, *BASELINES])}")
        if embedding not in EMBEDDINGS:
            raise InputError(f"unknown embedding {embedding!r}: choose from {', '.join(EMBEDDINGS)}")
        return cls(scorer, embedding)

    @classmethod
    def from_options(cls, scorer: str | None, embedding: str | None) -> NoveltyMethod:
        """Return the method for `scorer` and `embedding`, with the default for either that is None."""
        fallback = "" if scorer in BASELINES else DEFAULT_EMBEDDING
        return cls.parse(f"{scorer or DEFAULT_SCORER}/{embedding or fallback}")

    @property
    def name(self) -> str:
        return f"{self.scorer}/{self.embedding}" if self.embedding else self.scorer

    @property
    def is_pretrained(self) -> bool:
        return self.embedding in PRETRAINED

    @property
    def network(self) -> str:
        """The backbone or generative model of the method. Methods with the same one run in one job."""
        if self.embedding in PRETRAINED:
            return PRETRAINED[self.embedding].backbone
        return "ganomaly" if self.embedding == GAN else self.scorer
