"""B-Caps as a scikit-learn transformer."""

import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from keras import ops
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_is_fitted

from bcaps import methods
from bcaps.config import BCapsConfig
from bcaps.generation.model import MOST_IMAGES, fit_density, sample_z
from common.backend.xla import Tensor
from common.errors import ConfigError
from common.estimator import ImageEstimator
from common.method import Method
from common.runs import model_file


def _check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or value < least:
        raise ConfigError(name, f"must be a whole number of {least} or more, not {value!r}")


class BCapsAutoencoder(ImageEstimator):
    """Encodes images as the expected z of B-Caps, and decodes them again.

    Ours: `fit` ends by fitting a density, which `sample` and `score_samples` use.

    A parameter left at None takes the default of `BCapsConfig`.

    Args:
        n_components: L, the size of z.
        epochs, encoder, batch_size, learning_rate: as in `BCapsConfig`.
        random_state: its `seed`.
        image_shape, image_size, pixel_max: how to read X, as in `BCapsConfig`.
        limits: refuses images and models that would take more than about 4 GB.
        settings: any other fields of the config, by name.
        folder: makes the fit a run in this folder. Without it, nothing is written.
        model_fn: builds your own model, as model_fn(config, image_shape, **model_options).
        verbose: 1 shows a progress bar.
        callbacks: Keras callbacks. Their logs are the rows of `history_`.

    Attributes:
        model_: the `BCaps` model.
        history_: the losses of each epoch.

    >>> from sklearn.datasets import load_digits
    >>> images = load_digits().images[:200] / 16
    >>> autoencoder = BCapsAutoencoder(n_components=4, epochs=1).fit(images)
    >>> z = autoencoder.transform(images)
    >>> z.shape, autoencoder.inverse_transform(z).shape
    ((200, 4), (200, 8, 8))
    """

    _config_type = BCapsConfig
    _fields: ClassVar = {"n_components": "latent_dim", "encoder": "encoder"}

    def __init__(
        self,
        n_components: int = 2,
        epochs: int | None = None,
        random_state: Any = 0,
        *,
        encoder: str | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        image_shape: tuple[int, ...] | None = None,
        image_size: int | tuple[int, ...] | None = None,
        pixel_max: float | None = None,
        limits: bool = True,
        settings: dict[str, Any] | None = None,
        folder: str | os.PathLike | None = None,
        model_fn: Callable | None = None,
        model_options: dict[str, Any] | None = None,
        verbose: int = 0,
        callbacks: Sequence | None = None,
    ) -> None:
        self.n_components = n_components
        self.epochs = epochs
        self.random_state = random_state
        self.encoder = encoder
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.image_shape = image_shape
        self.image_size = image_size
        self.pixel_max = pixel_max
        self.limits = limits
        self.settings = settings
        self.folder = folder
        self.model_fn = model_fn
        self.model_options = model_options
        self.verbose = verbose
        self.callbacks = callbacks

    @staticmethod
    def _method_for(settings: Mapping[str, Any]) -> Method:
        return methods.WITH_DENSITY

    @property
    def _n_features_out(self) -> int:
        return self.model_.config.latent_dim

    def _codes(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the expected z [B, L], and the error [B] of its reconstruction (Eq. 5)."""
        z = self.model_.encode(images)
        return z, ops.mean(ops.square(self.model_.decode(z) - images), axis=(1, 2, 3))

    def _z(self, images: Tensor) -> Tensor:
        return self.model_.encode(images)

    def _images(self, z: Tensor) -> Tensor:
        return self.model_.decode(z)

    def _points(self, images: Tensor) -> Tensor:
        return self.model_.density_points(images)

    def transform(self, X: Any) -> np.ndarray:
        """Returns the expected z [N, n_components] of each image."""
        return self._batched(self._z, self._read(X).pixels)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Decodes z to images in [0, 1], with the axes of the array given to `fit`.

        A model that was loaded, or fitted on files, gives [N, height, width, channels].
        """
        check_is_fitted(self, "model_")
        z = check_array(X, dtype=np.float32)
        if z.shape[1] != self._n_features_out:
            raise ValueError(f"z has {z.shape[1]} components, not {self._n_features_out}")
        return self._layout.restore(self._batched(self._images, z))

    def score(self, X: Any, y: Any = None) -> float:
        """Returns the negated MSE of the reconstructions from the expected z. Higher is better."""
        return -float(self._batched(self._codes, self._read(X).pixels)[1].mean(dtype=np.float64))

    def fit_density(self, X: Any) -> Self:
        """Gives the model a density of these images, in place of any other. No weight changes."""
        pixels = self._read(X).sample(MOST_IMAGES).pixels
        points = self._batched(self._points, pixels)
        self.model_.density = fit_density(points, self.model_.config.seed)
        return self

    def sample(self, n: int, random_state: Any = 0) -> np.ndarray:
        """Draws n new images from the density, with the axes that `inverse_transform` gives."""
        check_is_fitted(self, "model_")
        _check_count("n", n, 1)
        density = self.model_.required_density()
        return self.inverse_transform(sample_z(density, n, check_random_state(random_state)))

    def score_samples(self, X: Any) -> np.ndarray:
        """Returns a score [N] for each image, which is higher the more usual the image is.

        It is the log density of the image's z and error. An unusually low error is not penalised.
        """
        check_is_fitted(self, "model_")
        density = self.model_.required_density()
        points = self._batched(self._points, self._read(X).pixels)
        return density.log_density(points, one_sided=True)

    def _z_of_one(self, name: str, image: Any) -> np.ndarray:
        """Encodes a picture's path, an image, or a batch of one image as z [L]."""
        if not isinstance(image, str | os.PathLike):
            shape, stored = (
                np.shape(image),
                self._layout.restore(np.empty((1, *self._layout.shape))),
            )
            forms = [stored.shape[1:], *self.model_.image_forms]
            if shape in forms or not (shape[1:] in forms or shape[:1] == (1,)):
                image = np.asarray(image)[None]
        if len(z := self.transform(image)) != 1:
            raise ConfigError(name, f"must be one image, not {len(z)}")
        return z[0]

    def interpolate(self, a: Any, b: Any, steps: int) -> np.ndarray:
        """Decodes `steps` points evenly along the line from image a's z to b's, both included."""
        check_is_fitted(self, "model_")
        _check_count("steps", steps, 2)
        ends = self._z_of_one("a", a), self._z_of_one("b", b)
        return self.inverse_transform(np.linspace(*ends, steps))

    def tabulate(self, X: Any) -> dict[str, np.ndarray]:
        """Returns the columns that `experiments.predict` writes."""
        images = self._read(X)
        z, errors = self._batched(self._codes, images.pixels)
        columns = {f"z_{index}": column for index, column in enumerate(z.T)}
        return {"source": images.names(), **columns, "error": errors}


def load(run_or_name: str | os.PathLike, model_fn: Callable | None = None) -> BCapsAutoencoder:
    """Opens the fitted autoencoder of a run folder or a `.keras` file, or a shipped one.

    The shipped models are "mnist", with L = 2, and "fashion_mnist", with L = 10. A run of your own
    model needs its `model_fn`.

    >>> load("fashion_mnist").sample(3).shape
    (3, 28, 28, 1)
    """
    path = model_file.locate(run_or_name, model_file.shipped(Path(__file__).parent))
    return BCapsAutoencoder._load(path, model_fn)
