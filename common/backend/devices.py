"""Sets TensorFlow's threads and GPU memory, and names the device."""

import functools
import importlib
import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from common.errors import ConfigError, UserError

log = logging.getLogger(__name__)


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


def share_compilations(folder: str) -> None:
    """Keeps what XLA compiles for the CPU in `folder`, for other processes to load.

    That is machine code for this CPU and these threads, and loading runs it: so the folder must be
    private, and must never travel with a run. Call it before any compute.
    """
    folder = Path(folder).as_posix()  # XLA would read a backslash as an escape.
    cache, users = "--tf_xla_persistent_cache", os.environ.get("TF_XLA_FLAGS", "")
    os.environ["TF_XLA_FLAGS"] = f'{cache}_directory="{folder}" {cache}_device_types=CPU {users}'


def quiet() -> None:
    """Keeps TensorFlow's notices off stderr, unless the user asked for them."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN's notice ignores that level. XLA, which compiles every long run, does without it.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def tensorflow() -> Any:
    """Imports TensorFlow, which takes seconds, for code that trains or runs a whole model."""
    grow_gpu_memory()
    backend = os.environ.get("KERAS_BACKEND") or importlib.import_module("keras").backend.backend()
    if backend != "tensorflow":
        raise UserError(
            f"Keras is set to {backend}, and the models need TensorFlow: "
            "set KERAS_BACKEND=tensorflow"
        )
    return importlib.import_module("tensorflow")


def gpu_count() -> int:
    tf = tensorflow()
    return len(tf.config.list_physical_devices("GPU"))


def why_no_gpu() -> str:
    """Returns what TensorFlow says as it looks for a GPU, which `quiet` hides in this process."""
    program = "import tensorflow as tf; tf.config.list_physical_devices('GPU')"
    loud = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1"}
    said = subprocess.run([sys.executable, "-c", program], env=loud, capture_output=True, text=True)
    lines = (line.partition("] ")[2] for line in said.stderr.splitlines())
    reasons = [line for line in dict.fromkeys(lines) if re.search("cuda|cudnn|gpu", line, re.I)]
    return "TensorFlow says: " + " ".join(reasons[:4]) if reasons else ""


@functools.cache
def warn_of_an_unused_gpu() -> None:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if shutil.which("nvidia-smi") and not is_hidden and not gpu_count():
        log.warning(
            "An NVIDIA driver is installed, but TensorFlow cannot use a GPU. "
            "`make venv GPU=1` installs CUDA's libraries. %s",
            why_no_gpu(),
        )


def mirrored(count: int | None) -> list[str]:
    """Returns the devices of a mirrored run: GPUs, or else parts of the CPU.

    Call it before any compute.
    """
    tf, gpus = tensorflow(), gpu_count()
    if gpus and (count or 0) > gpus:
        raise ConfigError("replicas", f"must not exceed the {gpus} GPUs")
    if not gpus:
        parts = [tf.config.LogicalDeviceConfiguration()] * (count or 2)
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
    return [each.name for each in tf.config.list_logical_devices("GPU" if gpus else "CPU")[:count]]


def name() -> str:
    """Returns the device on which TensorFlow places a model."""
    tf = tensorflow()
    for gpu in tf.config.get_visible_devices("GPU"):
        return f"GPU ({tf.config.experimental.get_device_details(gpu).get('device_name', '?')})"
    return "CPU"


def arithmetic() -> dict[str, bool]:
    """Tells whether a GPU may round the factors of a matrix product to TF32, as recent ones do."""
    tf = tensorflow()
    allowed = tf.config.experimental.tensor_float_32_execution_enabled()
    return {"tf32": bool(tf.config.get_visible_devices("GPU")) and allowed}
