"""Settings of the autoencoders and of the weakly supervised scorers."""

from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from hepad.core.settings import Settings

# Jets' shapes or images; those with the jet network's embedding; or only a user's decorrelated features.
InputKind = Literal["shapes", "embedding", "table"]


class AutoencoderSettings(Settings):
    """The settings common to GAN-AE and PAE."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {}
    # For each setting that is null by default, its value for each kind of input. With an embedding, a longer
    # or more flexible training, or a strong decorrelation, would learn away a signal in the data.
    INPUT_DEFAULTS: ClassVar[dict[str, dict[InputKind, Any]]] = {
        "latent": {"shapes": 10, "embedding": 2, "table": 10},
        "max_weight": {"shapes": 20.0, "embedding": 2.0, "table": 2.0},
        "max_events": {"shapes": 50_000, "embedding": 20_000, "table": 12_000},
        "standardise": {"shapes": False, "embedding": False, "table": True},
    }

    preset: Literal["quick", "talk", "paper"] = "quick"
    """The source of the other defaults: hepad, the authors' presentation, or their later code."""
    kinematics: bool = False
    """Also take the jets' pT, eta and energy as inputs."""
    embedding: bool = True
    """Also take the jet network's embedding, where the events have one."""
    disco: float | None = Field(0.0, ge=0)
    """The weight (alpha) of the DisCo penalty; 0 switches it off."""
    reweight: bool = True
    """Weight events so that the mass spectrum is flat in training."""
    weight_bins: PositiveInt = 30
    """The number of mass bins for `reweight`."""
    max_weight: float | None = Field(None, ge=1)
    """The largest factor of `reweight`; by default 20, or 2 with an embedding or in a table."""
    weighted_disco: bool = True
    """DisCo takes the event weights."""
    training_range: tuple[PositiveFloat, PositiveFloat] | None = None
    """Scale and train only on the events between these two masses."""
    quantile: bool | None = None
    """Map each input to its quantile, and not by its range; by default with an embedding, or in a table."""
    standardise: bool | None = None
    """Scale each input by its standard deviation, or make its quantiles normal; by default in a table."""
    hidden: tuple[PositiveInt, ...] | None = None
    """The widths of the encoder's hidden layers, by default 30 and 20; the decoder mirrors them."""
    latent: PositiveInt | None = None
    """The size of the latent vector, up to half the inputs; by default 10, or 2 with an embedding."""
    sigmoid: bool = False
    """End the decoder with a sigmoid."""
    tied: bool = False
    """The decoder uses the encoder's weights, transposed."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """The dropout rate of hidden layers."""
    batch_size: int = Field(512, ge=16)
    """Events a step."""
    learning_rate: float = Field(2e-3, gt=0)
    """Adam's step size."""
    max_events: int | None = Field(None, ge=100)
    """Training events of a fold: by default up to 50,000, 20,000 with an embedding, 12,000 in a table."""

    def fill_defaults(self, kind: InputKind) -> Self:
        """Return these settings with the value for inputs of `kind` in each null of INPUT_DEFAULTS."""
        unset = {key: values for key, values in self.INPUT_DEFAULTS.items() if getattr(self, key) is None}
        return self.model_copy(update={key: values[kind] for key, values in unset.items()})

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        return cls.PRESETS.get(str(values.get("preset")), {}) | values if isinstance(values, dict) else values


_PUBLISHED = {
    "kinematics": True,
    "standardise": False,
    "embedding": False,
    "batch_size": 2048,
    "max_events": 100_000,
}
_AUTHORS_CODE = {
    "training_range": (2700, 5000),
    "weight_bins": 500,
    "max_weight": 1e9,
    "weighted_disco": False,
}
_PUBLISHED_GAN = _PUBLISHED | {"learning_rate": 2e-4, "dropout": 0.2, "discriminator": (150, 100, 50)}


class GanAeSettings(AutoencoderSettings):
    """GAN-AE (arXiv:2305.15179)."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "talk": _PUBLISHED_GAN
        | {"epsilon": 0.3, "disco": 10, "cycles": 110, "epochs": (5, 7), "pretraining": 0},
        "paper": _PUBLISHED_GAN
        | _AUTHORS_CODE
        | {"epsilon": 6, "distance": "rms", "disco": 65, "cycles": 100, "epochs": (7, 5), "pretraining": 5}
        | {"hidden": (84,), "latent": 14, "tied": True, "discriminator": (300, 200, 100, 50)},
    }

    INPUT_DEFAULTS: ClassVar[dict[str, dict[InputKind, Any]]] = AutoencoderSettings.INPUT_DEFAULTS | {
        "cycles": {"shapes": 6, "embedding": 6, "table": 3},
        "disco": {"shapes": 10.0, "embedding": 2.0, "table": 0.0},
        "quantile": {"shapes": False, "embedding": True, "table": True},
        "hidden": dict.fromkeys(get_args(InputKind), (30, 20)),
    }

    disco: float | None = Field(None, ge=0)
    """The weight (alpha) of the DisCo penalty; by default 10, 2 with an embedding, and 0 (off) in a table."""
    epsilon: float = Field(6.0, ge=0)
    """The weight of the mean reconstruction distance."""
    distance: Literal["norm", "rms"] = "norm"
    """The distance is the Euclidean norm of the residuals, or their root mean square."""
    discriminator: tuple[PositiveInt, ...] = (64, 32)
    """The widths of the discriminator's hidden layers."""
    pretraining: int = Field(5, ge=0)
    """Epochs of the autoencoder alone, before the first cycle."""
    cycles: PositiveInt | None = None
    """Cycles, in which the discriminator and the autoencoder alternate: by default 6, and 3 in a table."""
    epochs: tuple[PositiveInt, PositiveInt] = (1, 2)
    """Epochs a cycle, of the discriminator and of the autoencoder."""


class PaeSettings(AutoencoderSettings):
    """The probabilistic autoencoder (arXiv:2006.05479)."""

    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "talk": _PUBLISHED | {"epochs": (100, 50), "learning_rate": 1e-3},
        "paper": _PUBLISHED
        | _AUTHORS_CODE
        | {"epochs": (60, 50), "learning_rate": 1e-3, "flow_learning_rate": 5e-3, "batch_size": 200}
        | {"sigmoid": True, "l1": 1e-6},
    }

    # In a table's few features, a nonlinear model learns any anomaly that is frequent enough to make a peak.
    INPUT_DEFAULTS: ClassVar[dict[str, dict[InputKind, Any]]] = AutoencoderSettings.INPUT_DEFAULTS | {
        "quantile": {"shapes": True, "embedding": True, "table": False},
        "hidden": {"shapes": (30, 20, 15), "embedding": (30, 20, 15), "table": ()},
        "latent": {"shapes": 10, "embedding": 2, "table": 1},
        "flow_layers": {"shapes": 5, "embedding": 5, "table": 1},
        "epochs": {"shapes": (20, 4), "embedding": (20, 4), "table": (12, 2)},
    }

    quantile: bool | None = None
    """Map each input to its quantile, and not by its range; by default, except in a table."""
    hidden: tuple[PositiveInt, ...] | None = None
    """The widths of the encoder's hidden layers: by default 30, 20 and 15, and none in a table."""
    latent: PositiveInt | None = None
    """The latent size, up to half the inputs: by default 10, 2 with an embedding, and 1 in a table."""
    flow_layers: PositiveInt | None = None
    """Affine masked autoregressive layers in the flow: by default 5, and 1 in a table."""
    flow_learning_rate: PositiveFloat | None = None
    """Adam's step size for the flow; by default `learning_rate`."""
    l1: float = Field(0.0, ge=0)
    """The weight of an L1 penalty on the autoencoder's parameters."""
    epochs: tuple[PositiveInt, PositiveInt] | None = None
    """Epochs of the autoencoder, then of the flow: by default 20 and 4, and 12 and 2 in a table."""


class CwolaSettings(Settings):
    """CWoLa hunting (arXiv:1902.02634), with an ensemble of boosted trees (arXiv:2309.13111)."""

    members: PositiveInt = 10
    """Boosted-tree models in the ensemble."""


class CathodeSettings(CwolaSettings):
    """CATHODE (arXiv:2109.00546), with the same classifier."""

    flow_layers: PositiveInt = 3
    """Affine masked autoregressive layers in the conditional flow."""
    epochs: PositiveInt = 4
    """Epochs of the flow."""
    max_events: int = Field(30_000, ge=100)
    """The flow trains on at most this many events."""
    oversampling: PositiveInt = 3
    """Template events for each event in the signal region, but at most one for each event outside it."""
