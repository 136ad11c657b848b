"""Sets TensorFlow's threads and GPU memory, and names the device."""

import os

from threadpoolctl import threadpool_limits


def configure(threads: int) -> None:
    """Takes effect if TensorFlow has computed nothing yet. It does not import TensorFlow."""
    os.environ["TF_NUM_INTRAOP_THREADS"] = str(threads)
    os.environ["TF_NUM_INTEROP_THREADS"] = str(min(threads, 2))
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # For libraries yet to be loaded.
        os.environ[name] = str(threads)
    threadpool_limits(threads)


def quiet() -> None:
    """Keeps TensorFlow's notices off stderr, unless the user asked for them."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def gpu_count() -> int:
    import tensorflow as tf

    return len(tf.config.list_physical_devices("GPU"))


def name() -> str:
    """The device on which TensorFlow places a model."""
    import tensorflow as tf

    for gpu in tf.config.get_visible_devices("GPU"):
        return f"GPU ({tf.config.experimental.get_device_details(gpu).get('device_name', '?')})"
    return "CPU"
