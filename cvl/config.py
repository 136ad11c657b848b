"""The settings of CVL. The defaults are the paper's method; docs/readings.md gives the reasons."""

import dataclasses
import math
from typing import Any

from common.config import (
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    Config,
    Rule,
    TrainingConfig,
    one_of,
    option,
)
from common.errors import ConfigError
from cvl.guided import config as guided

# The defaults that depend on the preset: the paper's, and the guided one.
BY_PRESET: dict[str, tuple[Any, Any]] = {
    "epochs": (50, 12),
    "learning_rate": (1e-3, 3e-3),
    "alpha": ((0.7, 0.3), (1.0,)),
    "lambda_reconstruction": (1.0, 0.01),
    "lambda_activation": (1.0, 0.0),
    "lambda_clustering": (1.0, 0.0),
    "lambda_similarity": (1.0, 0.0),
    "boosting": (True, False),
    "plateau": (True, False),
}
PRESETS = ("paper", "guided")


def _by_preset(name: str, description: str, rule: Rule | None = None) -> Any:
    paper, ours = (str(value).strip("(,)").replace(" ", "").lower() for value in BY_PRESET[name])
    return option(None, f"{description} Unset: {paper}, or {ours} when guided.", rule)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClusteringConfig(Config):
    """What CVL shares with its k-means reference."""

    num_clusters: int = option(
        10, "m, the number of clusters (Eq. 1).", Rule(lambda m: m >= 2, "2 or more")
    )
    tsne_images: int = option(10_000, "Most test images in Fig. 1; 0 leaves it out.", NON_NEGATIVE)


@dataclasses.dataclass(frozen=True, kw_only=True)
class KMeansConfig(ClusteringConfig):
    """The reference clustering of Section IV-E."""

    model = "kmeans"

    kmeans_starts: int = option(100, "Single starts of k-means (Section IV-E).", POSITIVE)
    kmeans_iterations: int = option(100, "Most iterations a start (Section IV-E).", POSITIVE)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CVLConfig(guided.GuidedOptions, ClusteringConfig, TrainingConfig):
    """Class-Variational Learning. Each field is also a flag of `experiments.train_cvl`."""

    model = "cvl"

    preset: str = option(
        "paper", "The method: paper is that of Section III, and guided is ours.", one_of(*PRESETS)
    )
    epochs: int = _by_preset("epochs", "Passes over the CV data set (Section IV-B).", POSITIVE)
    learning_rate: float = _by_preset(
        "learning_rate", "Adam's initial learning rate (Section IV-B).", POSITIVE
    )

    alpha: tuple[float, ...] = _by_preset(
        "alpha", "α, each source's share of the pixels (Eq. 2, 3); 1 turns mixing off.", FRACTION
    )
    cv_set: str = option(
        "fresh",
        "Draw the CV data set afresh each epoch, or keep one fixed (Section IV-A).",
        one_of("fresh", "fixed"),
    )
    mix_channels: bool = option(False, "Draw a source for each channel of a pixel (Eq. 2).")

    filters: tuple[int, ...] = option(
        (16, 32, 64), "Filters of each convolution; the last is PrimaryCaps (Fig. 6).", POSITIVE
    )
    kernel_sizes: tuple[int, ...] = option(
        (5, 3, 3), "Kernel size of each convolution (Fig. 6).", POSITIVE
    )
    strides: tuple[int, ...] = option((2, 2, 2), "Stride of each convolution (Fig. 6).", POSITIVE)
    primary_dim: int = option(8, "Size of a primary capsule (Fig. 6).", POSITIVE)
    primary_activation: str = option(
        "relu", "PrimaryCaps' activation before squash (Section IV-C).", one_of("relu", "linear")
    )
    capsule_dim: int = option(12, "v, the size of a class capsule (Eq. 6).", POSITIVE)
    routings: int = option(3, "Iterations of dynamic routing (Eq. 4).", POSITIVE)
    routing_bias: bool = option(True, "Add one scalar bias per connection (Eq. 4).")
    transform_std: float = option(0.3, "Spread of the initial transforms W (Eq. 4).", POSITIVE)
    encoder_start: str = option(
        "drawn",
        "Scale the encoder's initial weights to the images, or leave them as drawn (Eq. 6).",
        one_of("fitted", "drawn"),
    )
    decoder_start: str = option(
        "grey", "What the untrained decoder draws (Eq. 7).", one_of("mean_image", "grey")
    )
    decoder_units: int = option(512, "Units of the decoder's hidden layer (Fig. 6).", POSITIVE)

    lambda_reconstruction: float = _by_preset(
        "lambda_reconstruction", "λ_R (Eq. 10).", NON_NEGATIVE
    )
    lambda_activation: float = _by_preset("lambda_activation", "λ_A (Eq. 11).", NON_NEGATIVE)
    lambda_clustering: float = _by_preset("lambda_clustering", "λ_C (Eq. 14).", NON_NEGATIVE)
    lambda_similarity: float = _by_preset("lambda_similarity", "λ_S (Eq. 20).", NON_NEGATIVE)
    pixel_reduction: str = option(
        "sum",
        "Sum the squared error over pixels (Eq. 9), or take its mean (the prose).",
        one_of("sum", "mean"),
    )
    capsule_reduction: str = option(
        "sum",
        "Sum Eq. 11 and 14 over the capsules as printed, or average them.",
        one_of("sum", "mean"),
    )
    clustering_reduction: str = option(
        "mean", "Average Eq. 14 over the batch, or sum it as printed.", one_of("mean", "sum")
    )
    target_gradient: bool = option(False, "Let the gradient flow through P (Eq. 16).")
    prototype_weights: str = option(
        "activation",
        "Weights of the mean that gives a prototype (Eq. 17, 26).",
        one_of("activation", "uniform"),
    )
    prototype_gradient: bool = option(True, "Let the gradient flow through prototypes (Eq. 17).")
    similarity_reduction: str = option(
        "mean",
        "Average the whole similarity matrix (the prose), or sum its pairs i ≠ j (Eq. 20).",
        one_of("mean", "sum"),
    )
    epsilon: float = option(1e-7, "ε in Eq. 21, and under the quotients of Eq. 17, 18.", POSITIVE)

    boosting: bool = _by_preset("boosting", "Rank-based sparsity boosting (Eq. 21, 22, Alg. 1).")
    boost_tolerance: float = option(0.05, "β, the tolerance of Alg. 1.", NON_NEGATIVE)
    boost_loss: bool = option(False, "Also weigh the winner's loss by its coefficient (Eq. 21).")

    plateau: bool = _by_preset("plateau", "Lower the learning rate on a plateau (Section IV-B).")
    plateau_factor: float = option(0.95, "The learning rate's decay (Section IV-B).", FRACTION)
    plateau_patience: int = option(2, "Epochs that make a plateau (Section IV-B).", POSITIVE)
    plateau_min_delta: float = option(
        1e-4, "The least fall of the loss that is significant (Section IV-B).", NON_NEGATIVE
    )

    def defaults(self) -> dict[str, Any]:
        is_guided = self.preset == "guided"
        chosen = {name: values[is_guided] for name, values in BY_PRESET.items()}
        if is_guided:
            chosen |= guided.DEFAULTS | ({"graph_features": None} if self.features else {})
        return super().defaults() | chosen

    def __post_init__(self) -> None:
        for name, default in self.defaults().items():
            if getattr(self, name) is None and name in (*BY_PRESET, *guided.DEFAULTS):
                self._set(name, default)
        super().__post_init__()
        for name in sorted(guided.GuidedOptions.names()) if self.preset == "paper" else ():
            if getattr(self, name) is not None:
                raise ConfigError(name, "needs the preset guided")
        if self.features and self.graph_features:
            raise ConfigError("graph_features", "cannot be given with features, which replace them")
        shares = math.fsum(self.alpha)
        if abs(shares - 1) > 0.0101:
            raise ConfigError("alpha", f"must sum to 1 (Eq. 3), not {shares:g}")
        if abs(shares - 1) > 1e-9:  # Table 2 writes thirds as 0.33.
            self._set("alpha", tuple(round(share / shares, 12) for share in self.alpha))
        for name in ("kernel_sizes", "strides"):
            if len(getattr(self, name)) != len(self.filters):
                raise ConfigError(name, f"must list {len(self.filters)} values, as filters does")
        if self.filters[-1] % self.primary_dim:
            raise ConfigError("filters", f"must end in a multiple of {self.primary_dim=}")

    def to_dict(self) -> dict[str, Any]:
        """A run of the paper's method stores none of our settings."""
        ours = guided.GuidedOptions.names() if self.preset == "paper" else ()
        return {name: value for name, value in super().to_dict().items() if name not in ours}

    @property
    def features_file(self) -> str | None:
        return self.features

    def check_images(self, count: int) -> None:
        if self.preset == "guided" and count < self.num_clusters:
            raise ConfigError("num_clusters", f"must not exceed the {count} training images")

    def passes(self, images: int) -> int:
        return max(1, math.ceil((self.min_epoch_size or 0) / images))

    def footprint(self, image_shape: tuple[int, ...]) -> tuple[int, int]:
        (height, width, channels), parameters, values = image_shape, 0, 0
        for filters, kernel, stride in zip(
            self.filters, self.kernel_sizes, self.strides, strict=True
        ):
            height, width = math.ceil(height / stride), math.ceil(width / stride)
            parameters += (kernel**2 * channels + 1) * filters
            values += height * width * filters
            channels = filters
        connections = height * width * channels // self.primary_dim * self.num_clusters
        parameters += connections * (self.capsule_dim * self.primary_dim + self.routing_bias)
        pixels = math.prod(image_shape)
        parameters += (self.capsule_dim + 1) * self.decoder_units + (
            self.decoder_units + 1
        ) * pixels
        values += connections * self.capsule_dim + self.num_clusters * (self.decoder_units + pixels)
        return parameters, self.batch_size * values
