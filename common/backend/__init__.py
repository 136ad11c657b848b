"""All that differs between Keras's back ends, and all that knows of hardware.

`on_tensorflow.py` and `on_jax.py` define the same functions, and `current` returns the one in use.
Nothing else in the project imports TensorFlow or JAX. Importing this package imports neither.
"""

import functools
import importlib
import os
from typing import Any

from common.errors import UserError

TITLES = {"tensorflow": "TensorFlow", "jax": "JAX"}


def name() -> str:
    """Returns the name of Keras's back end, without importing Keras if the environment has it."""
    try:
        return os.environ.get("KERAS_BACKEND") or importlib.import_module("keras").backend.backend()
    except ModuleNotFoundError as error:
        raise _not_installed(error) from error


def _not_installed(error: ModuleNotFoundError) -> UserError:
    return UserError(
        f"{str(error.name).partition('.')[0]} is not installed. Install it, or choose the other "
        "back end with KERAS_BACKEND=tensorflow or KERAS_BACKEND=jax"
    )


def hide_notices() -> None:
    """Keeps the notices of TensorFlow's start off stderr, unless the user has set their level."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def grow_gpu_memory() -> None:
    """Keeps either library from taking all of a GPU's memory at its start."""
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@functools.cache
def current() -> Any:
    """Imports the module of Keras's back end, which takes seconds, and returns it."""
    grow_gpu_memory()
    if name() not in TITLES:
        raise UserError(
            f"Keras is set to {name()}, and the models need TensorFlow or JAX: "
            "set KERAS_BACKEND=tensorflow or KERAS_BACKEND=jax"
        )
    try:
        return importlib.import_module(f"common.backend.on_{name()}")
    except ModuleNotFoundError as error:
        raise _not_installed(error) from error


def require_tensorflow(feature: str, otherwise: str = "") -> None:
    """Refuses a feature that only TensorFlow has, if Keras runs on another back end."""
    if name() != "tensorflow":
        advice = f"set KERAS_BACKEND=tensorflow{otherwise and ', or '}{otherwise}"
        raise UserError(f"{feature} needs TensorFlow, and Keras is set to {name()}: {advice}")
    current()
