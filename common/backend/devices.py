"""Sets the threads before either back end starts, and names the device that it uses."""

import functools
import logging
import os
import shutil
from pathlib import Path

from threadpoolctl import threadpool_limits

from common import backend
from common.errors import ConfigError

log = logging.getLogger(__name__)


def configure(threads: int) -> None:
    """Takes effect if the back end has computed nothing yet. It does not import the back end."""
    os.environ["TF_NUM_INTRAOP_THREADS"] = str(threads)
    os.environ["TF_NUM_INTEROP_THREADS"] = str(min(threads, 2))
    os.environ["PJRT_NPROC"] = str(threads)  # JAX reads this one.
    backend.grow_gpu_memory()
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # For libraries yet to be loaded.
        os.environ[name] = str(threads)
    threadpool_limits(threads)


def share_compilations(folder: str) -> None:
    """Keeps what XLA compiles in `folder`, for other processes to load.

    That is machine code for this CPU and these threads, and loading runs it: so the folder must be
    private, and must never travel with a run. Call it before any compute.
    """
    backend.current().share_compilations(Path(folder).as_posix())  # XLA misreads a backslash.


def quiet() -> None:
    """Keeps TensorFlow's notices off stderr, unless the user asked for them."""
    backend.hide_notices()
    # oneDNN's notice ignores their level. XLA, which compiles every long run, does without it.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def gpu_count() -> int:
    return len(backend.current().gpu_kinds())


@functools.cache
def warn_of_an_unused_gpu() -> None:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if shutil.which("nvidia-smi") and not is_hidden and not gpu_count():
        log.warning(
            "An NVIDIA driver is installed, but %s cannot use a GPU. "
            "`make venv GPU=1` installs CUDA's libraries. %s",
            backend.TITLES[backend.name()],
            backend.current().why_no_gpu(),
        )


def mirrored(count: int | None) -> list[str]:
    """Returns the devices of a mirrored run: GPUs, or else parts of the CPU.

    Call it before any compute.
    """
    backend.require_tensorflow("a mirrored run")
    gpus = gpu_count()
    if gpus and (count or 0) > gpus:
        raise ConfigError("replicas", f"must not exceed the {gpus} GPUs")
    if not gpus:
        backend.current().split_cpu(count or 2)
    kind = "gpu" if gpus else "cpu"
    return [each for each in backend.current().device_names() if each.startswith(kind)][:count]


def name() -> str:
    """Returns the device on which the back end places a model."""
    gpus = backend.current().gpu_kinds()
    return f"GPU ({gpus[0]})" if gpus else "CPU"


def arithmetic() -> dict[str, object]:
    """Returns what decides a result's last digits: the back end, and a GPU's rounding to TF32."""
    return {"backend": backend.name(), "tf32": gpu_count() > 0 and backend.current().allows_tf32()}
