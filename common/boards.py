"""What a run shows in TensorBoard."""

import math
import re
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorboard.plugins import projector
from tensorboard.plugins.hparams import api as hparams

from common import grids
from common.data.images import to_bytes, to_unit
from common.task import Task

SLOW_EVERY = 10  # Epochs between histograms and pictures. The last epoch has them too.
HISTOGRAM_VALUES = 50_000  # A sample this large stands for a weight: a value costs 240 bytes.
PROJECTED = 2000  # Most test images in the projector.
THUMBNAIL = 32  # Their longest side.


def _tag(column: str) -> str:
    """Groups the history's columns into TensorBoard's sections."""
    if column.endswith("loss"):
        return "loss/" + (column.removesuffix("loss").rstrip("_") or "total")
    return re.sub(r"^(test|boost_logit|mean_rank)_", r"\1/", column)


class Board:
    def __init__(self, folder: Path, task: Task) -> None:
        self._folder = folder
        self._task = task
        self._writer = tf.summary.create_file_writer(str(folder), max_queue=1000)

    def log_epoch(self, row: dict[str, float]) -> None:
        epoch = int(row["epoch"])
        with self._writer.as_default(step=epoch):
            for column, value in row.items():
                if column != "epoch":
                    tf.summary.scalar(_tag(column), value)
            if epoch % SLOW_EVERY == 0 or epoch == self._task.config.epochs:
                self._log_histograms()
                for name, images in self._task.pictures().items():
                    tf.summary.image(name, grids.tile(images)[None])
        self._writer.flush()

    def _log_histograms(self) -> None:
        model = self._task.model
        for network in (model.encoder, model.decoder):
            for layer in network.layers:
                for weight in layer.trainable_weights:
                    values = weight.numpy().ravel()
                    if len(values) > HISTOGRAM_VALUES:
                        values = np.random.default_rng(0).choice(values, HISTOGRAM_VALUES)
                    tf.summary.histogram(f"{network.name}/{layer.name}/{weight.name}", values)

    def close(self, last_row: dict[str, float]) -> None:
        """Adds the projector and the hparams."""
        self._write_projector()
        settings = {  # The plugin takes no lists and no None.
            name: value if isinstance(value, bool | int | float | str) else str(value)
            for name, value in self._task.config.to_dict().items()
        }
        with self._writer.as_default(step=int(last_row["epoch"])):
            hparams.hparams(settings, trial_id=str(self._folder.parent))
        self._writer.close()

    def _write_projector(self) -> None:
        data = self._task.data
        images = data.test.take(slice(PROJECTED))
        vectors = self._task.embeddings(PROJECTED)
        np.savetxt(self._folder / "embeddings.tsv", vectors, fmt="%.5g", delimiter="\t")
        labels = images.labels
        names = images.names() if labels is None else np.array(data.class_names)[labels]
        lines = "".join(" ".join(str(name).split()) + "\n" for name in names)
        (self._folder / "labels.tsv").write_text(lines, "utf-8", "backslashreplace")

        stride = math.ceil(max(images.shape[:2]) / THUMBNAIL)
        thumbnails = to_bytes(to_unit(images.pixels[:, ::stride, ::stride]))
        (self._folder / "sprite.png").write_bytes(grids.to_png(grids.sprite(thumbnails)))

        config = projector.ProjectorConfig()
        embedding = config.embeddings.add(
            tensor_name="test_images", tensor_path="embeddings.tsv", metadata_path="labels.tsv"
        )
        embedding.sprite.image_path = "sprite.png"
        embedding.sprite.single_image_dim.extend([thumbnails.shape[2], thumbnails.shape[1]])
        projector.visualize_embeddings(str(self._folder), config)
