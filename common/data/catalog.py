"""Data sets by name, from TensorFlow Datasets."""

import difflib
import logging
from pathlib import Path
from typing import Any

import numpy as np
import requests
import tensorflow_datasets as tfds

from common import devices
from common.data import idx
from common.data.images import Images
from common.errors import ConfigError, UserError

log = logging.getLogger(__name__)

PROBE_SECONDS = 8


def _builder(name: str, data_dir: Path | None) -> Any:
    known = tfds.list_builders(with_community_datasets=False)
    if name not in known:
        close = difflib.get_close_matches(name, [*known, "digits"], n=1)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise ConfigError("dataset", f"must be digits or a TFDS name, not {name!r}{hint}")
    return tfds.builder(name, data_dir=data_dir)


def _download(builder: Any, data_dir: Path | None) -> None:
    """Offline, TFDS retries for minutes. One short request finds that out first."""
    try:
        for url in list(builder.url_infos or ())[:1]:
            with requests.get(url, stream=True, timeout=PROBE_SECONDS) as response:
                response.raise_for_status()
        log.info("Downloading %s to %s", builder.name, builder.data_dir)
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
    except (OSError, tfds.download.DownloadError) as error:
        files = ", ".join(f"{file}.gz" for file in idx.FILES)
        folder = (data_dir or Path("DIR")) / builder.name
        raise UserError(
            f"cannot download {builder.name} ({type(error).__name__}). Put {files} in {folder} and "
            f"pass --data_dir={folder.parent} (to make: DATA_DIR=), or use --dataset=digits"
        ) from error


def _read_split(builder: Any, split: str) -> Images:
    tf = devices.tensorflow()
    try:
        batches = list(builder.as_dataset(split, batch_size=4096).as_numpy_iterator())
    except (tf.errors.OpError, OSError) as error:
        raise UserError(
            f"{builder.data_dir} is damaged: delete that folder, and it is prepared again"
        ) from error
    return Images(
        *(np.concatenate([batch[key] for batch in batches]) for key in ("image", "label"))
    )


def read(name: str, data_dir: Path | None) -> tuple[Images, Images]:
    """Reads the training and the test split, which are downloaded on first use."""
    devices.tensorflow()
    builder = _builder(name, data_dir)
    if not builder.is_prepared():
        _download(builder, data_dir)
    return _read_split(builder, "train"), _read_split(builder, "test")
