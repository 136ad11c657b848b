"""Sets TensorFlow's threads and GPU memory, and names the device."""

import importlib
import os
import sys
from typing import Any

from threadpoolctl import threadpool_limits

from common.errors import ConfigError


def grow_gpu_memory() -> None:
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def configure(threads: int) -> None:
    """Takes effect if TensorFlow has computed nothing yet. It does not import TensorFlow."""
    os.environ["TF_NUM_INTRAOP_THREADS"] = str(threads)
    os.environ["TF_NUM_INTEROP_THREADS"] = str(min(threads, 2))
    grow_gpu_memory()
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # For libraries yet to be loaded.
        os.environ[name] = str(threads)
    threadpool_limits(threads)


def quiet() -> None:
    """Keeps TensorFlow's notices off stderr, unless the user asked for them."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def tensorflow() -> Any:
    """Imports TensorFlow. Under `quiet`, that hides the notices which ignore its log level."""
    if "tensorflow" in sys.modules or os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3":
        return importlib.import_module("tensorflow")
    with open(os.dup(2), "wb") as stderr, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            return importlib.import_module("tensorflow")
        finally:
            os.dup2(stderr.fileno(), 2)


def gpu_count() -> int:
    tf = tensorflow()
    return len(tf.config.list_physical_devices("GPU"))


def mirrored(count: int | None) -> list[str]:
    """The devices of a mirrored run: GPUs, or else parts of the CPU. Call it before any compute."""
    tf, gpus = tensorflow(), gpu_count()
    if gpus and (count or 0) > gpus:
        raise ConfigError("replicas", f"must not exceed the {gpus} GPUs")
    if not gpus:
        parts = [tf.config.LogicalDeviceConfiguration()] * (count or 2)
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
    return [each.name for each in tf.config.list_logical_devices("GPU" if gpus else "CPU")[:count]]


def name() -> str:
    """The device on which TensorFlow places a model."""
    tf = tensorflow()
    for gpu in tf.config.get_visible_devices("GPU"):
        return f"GPU ({tf.config.experimental.get_device_details(gpu).get('device_name', '?')})"
    return "CPU"
