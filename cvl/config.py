"""The settings of CVL. The defaults are the paper's method; docs/readings.md gives the reasons."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from common.config import (
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    Config,
    Rule,
    TrainingConfig,
    check_iterations,
    one_of,
    option,
    routing_option,
)
from common.errors import ConfigError

# A preset may have other values for these, so their fields stay None until a config is resolved.
DEFAULTS: dict[str, Any] = {
    "epochs": 50,
    "learning_rate": 1e-3,
    "alpha": (0.7, 0.3),
    "min_epoch_size": 5120,  # In 50 epochs, that is 2,000 steps.
    "routings": 3,
    "transform_std": 0.3,
    "encoder_start": "fitted",
    "decoder_start": "mean_image",
    "lambda_reconstruction": 1.0,
    "lambda_activation": 1.0,
    "lambda_clustering": 1.0,
    "lambda_similarity": 1.0,
    "pixel_reduction": "mean",
    "capsule_reduction": "mean",
    "clustering_reduction": "mean",
    "similarity_reduction": "mean",
    "prototype_floor": 0.5,
    "boosting": True,
    "plateau": True,
}
# Beyond the paper's ten clusters, those defaults let a few capsules take every image.
FEW = 10
FOR_MANY: dict[str, Any] = {
    "min_epoch_size": 1280,
    "routings": 1,
    "encoder_start": "seeded",
    "capsule_reduction": "sum",
}
# The equations as the paper prints them, with none of our choices for the start or for small sets.
PRINTED: dict[str, Any] = {
    "min_epoch_size": 0,
    "transform_std": None,  # The transforms are then drawn as Keras draws any kernel.
    "encoder_start": "drawn",
    "decoder_start": "grey",
    "pixel_reduction": "sum",
    "capsule_reduction": "sum",
    "clustering_reduction": "sum",
    "similarity_reduction": "sum",
    "prototype_floor": 0.0,
}
MAP_SIDE = 4  # The most positions of primary capsules along a side.


def _unset(name: str, description: str, rule: Rule | None = None) -> Any:
    shown = str(DEFAULTS[name]).strip("(,)").replace(" ", "").lower()
    many = f"; {FOR_MANY[name]} for over {FEW} clusters;" if name in FOR_MANY else ","
    source = "reading's or the preset's" if name in PRINTED else "preset's"
    return option(None, f"{description} Unset: {shown}{many} or the {source}.", rule)


def fitting_strides(side: int, kernels: Sequence[int]) -> tuple[int, ...]:
    """Returns the smallest strides that leave at most MAP_SIDE positions along a side.

    Each stride first becomes 2, starting from the last layer. After that, the stride that is
    smallest relative to its kernel grows. No stride exceeds its kernel, so no pixel is skipped.
    """
    strides = [1] * len(kernels)
    while math.ceil(side / math.prod(strides)) > MAP_SIDE:
        if not (free := [i for i in reversed(range(len(kernels))) if strides[i] < kernels[i]]):
            break
        strides[min(free, key=lambda i: strides[i] / kernels[i] if strides[i] > 1 else 0)] += 1
    return tuple(strides)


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
class PaperConfig(ClusteringConfig, TrainingConfig):
    """The settings of the paper's method. `cvl.CVLConfig` adds those of our guided preset."""

    model = "cvl"

    preset: str = option("paper", "The method, which is that of Section III.", one_of("paper"))
    reading: str = option(
        "default",
        "How the unset fields settle what the paper leaves open. printed takes the equations as "
        "they stand, with Keras's default initialisation and no floor in Eq. 20.",
        one_of("default", "printed"),
    )
    epochs: int = _unset("epochs", "Passes over the CV data set (Section IV-B).", POSITIVE)
    min_epoch_size: int = _unset(
        "min_epoch_size",
        "Ours: an epoch repeats a small set up to this many images. Giving epochs implies 0.",
        NON_NEGATIVE,
    )
    learning_rate: float = _unset(
        "learning_rate", "Adam's initial learning rate (Section IV-B).", POSITIVE
    )

    alpha: tuple[float, ...] = _unset(
        "alpha", "α, each source's share of the pixels (Eq. 2, 3); 1 turns mixing off.", FRACTION
    )
    cv_set: str = option(
        "fresh",
        "Draw the CV data set afresh each epoch, or keep one fixed (Section IV-A).",
        one_of("fresh", "fixed"),
    )
    mixer: str = option(
        "cv",
        "How sources are mixed: cv is Eq. 2. Ours: mixup and cutmix draw each sample's own shares, "
        "and take only the number of sources from alpha.",
        one_of("cv", "mixup", "cutmix"),
    )
    mix_channels: bool = option(False, "Draw a source for each channel of a pixel (Eq. 2).")

    filters: tuple[int, ...] = option(
        (16, 32, 64), "Filters of each convolution; the last is PrimaryCaps (Fig. 6).", POSITIVE
    )
    kernel_sizes: tuple[int, ...] = option(
        (5, 3, 3), "Kernel size of each convolution (Fig. 6).", POSITIVE
    )
    strides: tuple[int, ...] = option(
        None, "Stride of each convolution (Fig. 6). Unset: to suit the image.", POSITIVE
    )
    primary_dim: int = option(8, "Size of a primary capsule (Fig. 6).", POSITIVE)
    primary_activation: str = option(
        "relu", "PrimaryCaps' activation before squash (Section IV-C).", one_of("relu", "linear")
    )
    capsule_dim: int = option(12, "v, the size of a class capsule (Eq. 6).", POSITIVE)
    routings: int = _unset("routings", "Iterations of dynamic routing (Eq. 4).", POSITIVE)
    routing: str = routing_option()
    routing_bias: bool = option(True, "Add one scalar bias per connection (Eq. 4).")
    transform_std: float = _unset(
        "transform_std",
        "Standard deviation of the random initial transforms W (Eq. 4). Giving it implies "
        "encoder_start=drawn.",
        POSITIVE,
    )
    encoder_start: str = _unset(
        "encoder_start",
        "The encoder's initial weights (Eq. 6): drawn at random; fitted, which rescales those to "
        "the images; or seeded, which also starts each capsule on a k-means cluster.",
        one_of("drawn", "fitted", "seeded"),
    )
    decoder_start: str = _unset(
        "decoder_start", "What the untrained decoder outputs (Eq. 7).", one_of("mean_image", "grey")
    )
    decoder_units: int = option(512, "Units of the decoder's hidden layer (Fig. 6).", POSITIVE)

    lambda_reconstruction: float = _unset("lambda_reconstruction", "λ_R (Eq. 10).", NON_NEGATIVE)
    lambda_activation: float = _unset("lambda_activation", "λ_A (Eq. 11).", NON_NEGATIVE)
    lambda_clustering: float = _unset("lambda_clustering", "λ_C (Eq. 14).", NON_NEGATIVE)
    lambda_similarity: float = _unset("lambda_similarity", "λ_S (Eq. 20).", NON_NEGATIVE)
    pixel_reduction: str = _unset(
        "pixel_reduction",
        "Sum the squared error over pixels (Eq. 9), or take its mean (the prose).",
        one_of("sum", "mean"),
    )
    capsule_reduction: str = _unset(
        "capsule_reduction",
        "Sum Eq. 11 and 14 over the capsules as printed, or average them.",
        one_of("sum", "mean"),
    )
    clustering_reduction: str = _unset(
        "clustering_reduction",
        "Average Eq. 14 over the batch, or sum it as printed.",
        one_of("mean", "sum"),
    )
    target_gradient: bool = option(False, "Let the gradient flow through P (Eq. 16).")
    prototype_weights: str = option(
        "activation",
        "Weights of the mean that gives a prototype (Eq. 17, 26).",
        one_of("activation", "uniform"),
    )
    prototype_gradient: bool = option(True, "Let the gradient flow through prototypes (Eq. 17).")
    similarity_reduction: str = _unset(
        "similarity_reduction",
        "Average the whole similarity matrix (the prose), or sum its pairs i ≠ j (Eq. 20).",
        one_of("mean", "sum"),
    )
    prototype_floor: float = _unset(
        "prototype_floor",
        "In the cosines of Eq. 20, a shorter prototype is divided by this and not by its length.",
        NON_NEGATIVE,
    )
    epsilon: float = option(1e-7, "ε in Eq. 21, and under the quotients of Eq. 17, 18.", POSITIVE)

    boosting: bool = _unset("boosting", "Rank-based sparsity boosting (Eq. 21, 22, Alg. 1).")
    boost_tolerance: float = option(0.05, "β, the tolerance of Alg. 1.", NON_NEGATIVE)
    boost_loss: bool = option(False, "Also weigh the winner's loss by its coefficient (Eq. 21).")

    plateau: bool = _unset("plateau", "Lower the learning rate on a plateau (Section IV-B).")
    plateau_factor: float = option(0.95, "The learning rate's decay (Section IV-B).", FRACTION)
    plateau_patience: int = option(2, "Epochs that make a plateau (Section IV-B).", POSITIVE)
    plateau_min_delta: float = option(
        1e-4, "The least fall of the loss that is significant (Section IV-B).", NON_NEGATIVE
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reading == "printed" and self.preset != "paper":
            raise ConfigError("reading", "can be printed only with the preset paper")
        if self.mixer != "cv" and (self.cv_set == "fixed" or self.mix_channels):
            raise ConfigError("mixer", "must be cv with a fixed CV data set or mixed channels")
        if self.mixer != "cv" and len(self.alpha or self.defaults(None)["alpha"]) < 2:
            raise ConfigError("mixer", "needs an alpha with at least two sources")
        check_iterations(self.routing, self.routings)
        shares = math.fsum(self.alpha or (1,))
        if abs(shares - 1) > 0.0101:
            raise ConfigError("alpha", f"must sum to 1 (Eq. 3), not {shares:g}")
        if abs(shares - 1) > 1e-9:  # Table 2 writes thirds as 0.33.
            self._set("alpha", tuple(round(share / shares, 12) for share in self.alpha))
        for name in ("kernel_sizes", "strides"):
            if len(getattr(self, name) or self.filters) != len(self.filters):
                raise ConfigError(name, f"must list {len(self.filters)} values, as filters does")
        if self.filters[-1] % self.primary_dim:
            raise ConfigError("filters", f"must end in a multiple of {self.primary_dim=}")

    def defaults(self, image_shape: Sequence[int] | None) -> dict[str, Any]:
        values = dict(DEFAULTS)
        if self.reading == "printed":
            values |= PRINTED
        elif self.num_clusters > FEW:
            values |= FOR_MANY
        if self.routing == "attention":  # It does not iterate.
            values["routings"] = DEFAULTS["routings"]
        if self.epochs:
            values["min_epoch_size"] = 0
        if self.transform_std:
            values["encoder_start"] = "drawn"
        if image_shape:
            values["strides"] = fitting_strides(max(image_shape[:2]), self.kernel_sizes)
        return values
