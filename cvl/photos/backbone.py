"""The pretrained network that turns a picture into a vector, and where its weights come from."""

import functools
import hashlib
import json
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from common import files
from common.backend import devices
from common.errors import ConfigError
from cvl.photos.config import DEFAULT_BACKBONE as DEFAULT

log = logging.getLogger(__name__)

REPOSITORY, REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
CONFIG, WEIGHTS = "config.json", "model.safetensors"
SIZE = 224  # The side of the square that the network sees.
BATCH = 8


def _downloaded() -> Path:
    """The pinned files' folder. The hub is asked only for what its cache lacks."""
    import huggingface_hub as hub

    try:
        for name in (CONFIG, WEIGHTS):
            path = hub.try_to_load_from_cache(REPOSITORY, name, revision=REVISION)
            if not isinstance(path, str):
                log.info("Downloading %s of %s", name, REPOSITORY)
                path = hub.hf_hub_download(REPOSITORY, name, revision=REVISION)
    except Exception as error:  # Its own errors, and those of whichever HTTP client it uses.
        raise ConfigError(
            "backbone",
            f"{DEFAULT} cannot be downloaded ({type(error).__name__}). Fetch {CONFIG} and "
            f"{WEIGHTS} (88 MB) from https://huggingface.co/{REPOSITORY}/tree/{REVISION} into a "
            "folder, and give that folder as the backbone",
        ) from error
    return Path(str(path)).parent


def crop(picture: Image.Image) -> np.ndarray:
    """The largest central square of an RGB picture, as bytes [SIZE, SIZE, 3]."""
    side = min(picture.size)
    left, top = (picture.width - side) // 2, (picture.height - side) // 2
    box = left, top, left + side, top + side
    return np.asarray(picture.resize((SIZE, SIZE), Image.Resampling.BICUBIC, box))


class Backbone:
    """DEFAULT, or the folder of a DINOv2 model as `transformers` saves it."""

    def __init__(self, name: str) -> None:
        self.name = name if name == DEFAULT else str(Path(name).expanduser().absolute())
        if name != DEFAULT and not all(Path(self.name, x).is_file() for x in (CONFIG, WEIGHTS)):
            problem = f"must be {DEFAULT}, or a folder with {CONFIG} and {WEIGHTS}, not {name!r}"
            raise ConfigError("backbone", problem)

    @functools.cached_property
    def folder(self) -> Path:
        return _downloaded() if self.name == DEFAULT else Path(self.name)

    @functools.cached_property
    def digest(self) -> str:
        """Of its weights. Vectors can be compared only where this is equal."""
        with files.reading(self.folder / WEIGHTS), open(self.folder / WEIGHTS, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @functools.cached_property
    def _forward(self) -> Callable:
        tf = devices.tensorflow()
        import safetensors.numpy

        from cvl.photos import dinov2

        try:
            config = json.loads((self.folder / CONFIG).read_bytes())
            if config["model_type"] != "dinov2" or config.get("use_swiglu_ffn"):
                raise ValueError("only DINOv2's small, base and large models are read")
            weights = safetensors.numpy.load_file(self.folder / WEIGHTS)
            model = dinov2.model(config, weights, SIZE)
        except (*files.DAMAGE, safetensors.SafetensorError) as error:
            raise ConfigError("backbone", f"cannot be read from {self.folder}: {error}") from error
        return tf.function(lambda x: model(tf.cast(x, "float32") / 255), jit_compile=True)

    def __call__(self, crops: np.ndarray) -> np.ndarray:
        """Crops [N, SIZE, SIZE, 3] to vectors [N, F] of length 1."""
        padded = np.resize(crops, (-(-len(crops) // BATCH), BATCH, *crops.shape[1:]))
        vectors = np.concatenate([self._forward(batch) for batch in padded])[: len(crops)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
