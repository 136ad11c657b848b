"""The pretrained network that turns a picture into a vector, and where its weights come from."""

import functools
import hashlib
import json
import logging
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from common import backend, files
from common.backend import devices, internals
from common.errors import ConfigError
from grouping.config import DEFAULT_BACKBONE as DEFAULT
from grouping.config import LOCAL_BACKBONE

log = logging.getLogger(__name__)

REPOSITORY, REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
CONFIG, WEIGHTS = "config.json", "model.safetensors"
SIZE = 224  # The side of the square that the network sees, unless the config gives another.
BATCH, GPU_BATCH = 8, 32


def _downloaded() -> Path:
    """Returns the folder of the pinned files. The hub is asked only for what its cache lacks."""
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


def has_bfloat16() -> bool:
    """Tells whether this processor has instructions that multiply in bfloat16."""
    return internals.processor_features().get("AVX512BF16", False)


def batch_size() -> int:
    return GPU_BATCH if devices.gpu_count() else BATCH


def crop(picture: Image.Image, size: int = SIZE) -> np.ndarray:
    """Returns the largest central square of an RGB picture, as bytes [size, size, 3]."""
    side = min(picture.size)
    left, top = (picture.width - side) // 2, (picture.height - side) // 2
    box = left, top, left + side, top + side
    return np.asarray(picture.resize((size, size), Image.Resampling.BICUBIC, box))


class Backbone:
    """DEFAULT, or the folder of a DINOv2 model as `transformers` saves it, at one picture size."""

    def __init__(self, name: str, size: int = SIZE, rounded: bool = False) -> None:
        self.name = name if name == DEFAULT else str(Path(name).expanduser().absolute())
        self.size = size
        self.rounded = rounded  # It multiplies in bfloat16.
        self._lock = threading.Lock()  # A Dask worker's threads must not each build the network.
        if name != DEFAULT and not all(Path(self.name, x).is_file() for x in (CONFIG, WEIGHTS)):
            problem = f"must be {DEFAULT}, or a folder with {CONFIG} and {WEIGHTS}, not {name!r}"
            raise ConfigError("backbone", problem)

    @functools.cached_property
    def folder(self) -> Path:
        return _downloaded() if self.name == DEFAULT else Path(self.name)

    @functools.cached_property
    def digest(self) -> str:
        """Returns the hash of its weights. Vectors can be compared only where this is equal."""
        with files.reading(self.folder / WEIGHTS), open(self.folder / WEIGHTS, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        _NAMES_BY_DIGEST[digest] = self.name
        return digest

    @functools.cached_property
    def _forward(self) -> Callable:
        library = backend.current()
        import safetensors.numpy
        from keras import ops

        from grouping.pictures import dinov2

        try:
            config = json.loads((self.folder / CONFIG).read_bytes())
            if config["model_type"] != "dinov2" or config.get("use_swiglu_ffn"):
                kind = config["model_type"] + " with SwiGLU" * bool(config.get("use_swiglu_ffn"))
                raise ValueError(f"it is {kind}, and only DINOv2 small, base and large are read")
            # A model that was fine-tuned with a head has the backbone's weights under a prefix.
            stored = safetensors.numpy.load_file(self.folder / WEIGHTS)
            weights = {k.removeprefix("dinov2."): np.float32(v) for k, v in stored.items()}
            model = dinov2.model(config, weights, self.size, self.rounded)  # type: ignore[arg-type]
        except ConfigError:
            raise
        except KeyError as error:
            raise ConfigError("backbone", f"{self.folder} lacks the entry {error}") from error
        except (*files.DAMAGE, AttributeError, safetensors.SafetensorError) as error:
            raise ConfigError("backbone", f"cannot be read from {self.folder}: {error}") from error
        devices.warn_of_an_unused_gpu()
        log.info("Embedding pictures at %d pixels. Device: %s", self.size, devices.name())
        return library.compiled(lambda x: model(ops.cast(x, "float32") / 255), xla=True)

    def __call__(self, crops: np.ndarray) -> np.ndarray:
        """Maps crops [N, size, size, 3] to vectors [N, F] of length 1."""
        with self._lock:
            forward = self._forward
        batch = batch_size()
        padded = np.resize(crops, (-(-len(crops) // batch), batch, *crops.shape[1:]))
        vectors = np.concatenate([forward(each) for each in padded])[: len(crops)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


_NAMES_BY_DIGEST: dict[str, str] = {}  # The backbones that this process has opened.


@functools.lru_cache(1)
def loaded(name: str, size: int = SIZE, rounded: bool = False) -> Backbone:
    """Returns the backbone, which a process builds and compiles only once."""
    return Backbone(name, size, rounded)


def with_digest(digest: str, name: str, size: int, rounded: bool) -> Backbone:
    """Returns the backbone `name`, which must have the weights that a model was fitted with."""
    if name == LOCAL_BACKBONE and not (name := _NAMES_BY_DIGEST.get(digest, "")):
        problem = "must name the folder of the weights that this model was fitted with"
        raise ConfigError("backbone", f"{problem}, because a shared model holds no path")
    if (network := loaded(name, size, rounded)).digest != digest:
        raise ConfigError("backbone", f"{name} has other weights than the model was fitted with")
    return network
