"""The settings of B-Caps. The defaults are the paper's method; docs/readings.md gives reasons."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from common.config import (
    NON_NEGATIVE,
    POSITIVE,
    Rule,
    TrainingConfig,
    check_iterations,
    one_of,
    option,
    routing_option,
)
from common.errors import ConfigError

SAMPLINGS = ("data_driven", "batch_statistics", "standard_normal", "shifted_normal", "none")
_CAPSULES = {"sampling": "data_driven", "sigma": "std"}
_VAE = {"sampling": "standard_normal", "sigma": "log_variance"}
_PAPERS_SIZES = {"num_capsules": 8, "capsule_dim": 64, "head_dim": 64, "batch_size": 128}
_CONVOLUTIONAL_SIZES = {"num_capsules": 4, "capsule_dim": 8, "head_dim": 4, "batch_size": 32}
ENCODER_DEFAULTS: dict[str, dict[str, Any]] = {
    "capsule": _CAPSULES | _PAPERS_SIZES,
    "dense": _VAE | _PAPERS_SIZES,
    "convolutional": _CAPSULES | _CONVOLUTIONAL_SIZES,
    "convolutional_vae": _VAE | _CONVOLUTIONAL_SIZES,
}
# A reading settles the points on which the paper's prose and its authors' code differ.
READINGS: dict[str, dict[str, Any]] = {
    "mixed": {"pixel_reduction": "sum", "amsgrad": True, "batch_norm": "capsule"},
    "prose": {"pixel_reduction": "mean", "amsgrad": False, "batch_norm": "description"},
    "code": {"pixel_reduction": "sum", "amsgrad": True, "batch_norm": "capsule"},
}
CODE_SAMPLING = {"sampling": "batch_statistics", "sigma": "log_variance"}
PAPERS_DATA = ("mnist", "fashion_mnist")
SCHEDULE = {"epochs": 100, "learning_rate": 1e-3, "min_epoch_size": 0}
# Ours: a small set gets at least 2,000 steps. They are taken at a lower rate, because at the
# paper's rate the capsules collapse on images that are as alike as faces.
SMALL_SETS = {"min_epoch_size": 2560, "small_set_rate": 1e-4}


@dataclasses.dataclass(frozen=True, kw_only=True)
class BCapsConfig(TrainingConfig):
    """The settings of B-Caps and its baseline VAE. Each is a flag of `experiments.train_bcaps`.

    >>> BCapsConfig(latent_dim=10).resolved().sampling
    'batch_statistics'
    >>> BCapsConfig(reading="prose").resolved().sampling
    'data_driven'
    """

    model = "bcaps"

    reading: str = option(
        None,
        "Which source the unset fields follow where the paper and its authors' code differ: code "
        "or prose. mixed is ours: the paper's sampling (Eq. 4) with the code's loss, optimizer and "
        "batch norm. Unset: code.",
        one_of(*READINGS),
    )
    epochs: int = option(None, "Passes over the training set (Section IV-C). Unset: 100.", POSITIVE)
    batch_size: int = option(
        None, "Images in each step (Section IV-C). Unset: 128, or 32 if convolutional.", POSITIVE
    )
    learning_rate: float = option(None, "Adam's rate (Section IV-C). Unset: 0.001.", POSITIVE)
    min_epoch_size: int = option(
        None,
        "Ours: an epoch repeats a small set until it has this many images. "
        "Unset: 2560 for capsules, 20 batches if convolutional, or 0 if epochs is given.",
        NON_NEGATIVE,
    )
    small_set_rate: float | None = option(
        None,
        "Ours: Adam's rate on a set that is so repeated. "
        "Unset: 0.0001 for capsules, or learning_rate if that or epochs is given.",
        POSITIVE,
    )
    amsgrad: bool = option(None, "Use AMSGrad, as the authors' code does; Section IV-C says Adam.")

    encoder: str = option(
        "capsule",
        "capsule is B-Caps (Section III-B); dense is the baseline VAE (Section III-A). Ours: "
        "convolutional has convolutional capsules and a convolutional decoder, for larger images, "
        "and convolutional_vae is the plain VAE of that size.",
        one_of(*ENCODER_DEFAULTS),
    )
    latent_dim: int = option(2, "L, the size of z (Section II-C).", POSITIVE)
    num_capsules: int = option(
        None,
        "C, capsules in the first layer (Section III-B). Unset: 8, or 4 at each position of a "
        "convolutional layer.",
        POSITIVE,
    )
    capsule_dim: int = option(
        None,
        "D, their description length (Section III-B). Unset: 64, or 8 if convolutional.",
        POSITIVE,
    )
    head_dim: int = option(
        None,
        "D1, that of the μ and σ capsules (Section III-B). Unset: 64, or 4 if convolutional.",
        POSITIVE,
    )
    routings: int = option(3, "Iterations of dynamic routing (Section II-B).", POSITIVE)
    routing: str = routing_option()
    routing_bias: bool = option(False, "Add a scalar bias per connection; Section II-B has none.")
    transform_init: str = option(
        "he_normal",
        "The initializer of the transforms W (Section II-B); he_normal is the authors' code.",
        one_of("he_normal", "glorot_uniform"),
    )
    batch_norm: str = option(
        None,
        "One scale and offset per capsule (Table II) or per description element (Section IV-B). "
        "Ours: none leaves it out of the encoder.",
        one_of("capsule", "description", "none"),
    )
    statistics_momentum: float = option(
        0.99,
        "Momentum of the batch statistics that are stored for testing (Section III-A).",
        Rule(lambda value: 0 <= value < 1, "at least 0 and below 1"),
    )
    statistics_debias: bool = option(
        None, "Leave the initial 0 and 1 out of those statistics. Unset: true."
    )
    final_statistics: bool = option(
        None,
        "Ours: after the last epoch, measure those statistics again on the training images. "
        "Unset: true.",
    )
    hidden_units: int = option(512, "Units of the dense encoder (Section III-A).", POSITIVE)
    decoder_units: int = option(512, "Units of the decoder (Section III-A).", POSITIVE)

    sampling: str | None = option(
        None,
        "The noise ε (Eq. 2, 4). Unset: standard_normal for a plain VAE; for capsules, "
        "batch_statistics under the reading code, and otherwise data_driven.",
        one_of(*SAMPLINGS),
    )
    sigma: str | None = option(
        None,
        "Scale ε by σ (Eq. 2, 4) or by exp(σ/2) (Eq. 3). "
        "Unset: log_variance, but std for capsules under the readings prose and mixed.",
        one_of("std", "log_variance"),
    )
    noise_gradient: bool = option(True, "Let the gradient flow through ε's parameters (Eq. 4).")
    kl_weight: float = option(1.0, "Weight of the KL loss (Eq. 3).", NON_NEGATIVE)
    pixel_reduction: str = option(
        None,
        "Sum the squared error over pixels, as the authors' code does, or take its mean (Eq. 5).",
        one_of("sum", "mean"),
    )

    svm_c: float | None = option(
        None, "The SVM's C (Section IV-E). Unset: 100 for mnist, else 10.", POSITIVE
    )
    svm_gamma: float = option(0.01, "γ of the SVM's RBF kernel (Section IV-E).", POSITIVE)
    f1_average: str = option(
        "macro", "How F1 is averaged over classes (Eq. 7).", one_of("macro", "micro", "weighted")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_iterations(self.routing, self.routings)
        if self.routing != "dynamic" and not self.has_capsules:
            raise ConfigError("routing", "applies only to an encoder with capsules")
        if self.is_convolutional and self.transform_init != "he_normal":
            raise ConfigError("transform_init", "does not apply to a convolutional encoder")

    @property
    def has_capsules(self) -> bool:
        return self.encoder in ("capsule", "convolutional")

    @property
    def is_convolutional(self) -> bool:
        return self.encoder.startswith("convolutional")

    def defaults(self, image_shape: Sequence[int] | None) -> dict[str, Any]:
        reading = self.reading or "code"
        values = READINGS[reading] | ENCODER_DEFAULTS[self.encoder] | SCHEDULE
        if reading == "code" and self.has_capsules:
            values |= CODE_SAMPLING
        may_be_small = self.train_size or self.dataset not in PAPERS_DATA
        if self.encoder == "capsule" and may_be_small and not self.epochs:
            values |= SMALL_SETS | ({"small_set_rate": None} if self.learning_rate else {})
        if self.is_convolutional and not self.epochs:
            values["min_epoch_size"] = 20 * (self.batch_size or values["batch_size"])
        return values | {"reading": reading, "statistics_debias": True, "final_statistics": True}

    def rate(self, images: int) -> float:
        """Returns Adam's learning rate on a training set of this size."""
        repeated = self.passes(images) > 1
        return self.small_set_rate if repeated and self.small_set_rate else self.learning_rate

    @property
    def svm_settings(self) -> tuple[float, float]:
        """Returns the SVM's C and γ."""
        return self.svm_c or (100.0 if self.dataset == "mnist" else 10.0), self.svm_gamma
