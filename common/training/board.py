"""What a run shows in TensorBoard."""

import functools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format
from scipy import stats
from tensorboard.plugins import projector
from tensorboard.plugins.histogram.summary_v2 import histogram_pb
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.scalar.summary_v2 import scalar_pb

from common import backend
from common.data.images import to_bytes, to_unit
from common.data.pixels import sheets
from common.layers import couplings
from common.training import events
from common.training.task import SHOWN, ImageTask, Snapshot

SLOW_EVERY = 10  # Epochs between weights' histograms and pictures. The last epoch has them too.
HISTOGRAM_VALUES = 50_000  # A sample this large stands for an array: a value costs 240 bytes.
THUMBNAIL = 32  # The longest side of an image in the projector.


def _tag(column: str) -> str:
    """Groups the history's columns into TensorBoard's sections."""
    if column.endswith("loss"):
        return "loss/" + (column.removesuffix("loss").rstrip("_") or "total")
    return re.sub(r"^(test|boost_logit|mean_rank)_", r"\1/", column)


def _histogram(name: str, values: np.ndarray) -> Any:
    values = values.ravel()
    if len(values) > HISTOGRAM_VALUES:
        values = np.random.default_rng(0).choice(values, HISTOGRAM_VALUES)
    return histogram_pb(name, values)


class Board:
    def __init__(self, folder: Path, task: ImageTask) -> None:
        self._folder = folder
        self._task = task
        self._couplings = backend.current().compiled(
            functools.partial(couplings.of_all_layers, task.model.encoder)
        )
        self._events = events.EventFile(folder)

    def _gradient_norms(self) -> Iterator[tuple[str, float]]:
        """Yields each network's gradient norm, as Adam's average over about 1,000 steps."""
        model, adam = self._task.model, self._task.model.optimizer
        seen = 1 - adam.beta_2 ** int(adam.iterations.numpy())
        velocities = [each for each in adam.variables if each.name.endswith("_velocity")]
        squares = dict(zip(map(id, model.trainable_weights), velocities, strict=True))
        for name in ("encoder", "decoder"):
            weights = getattr(model, name).trainable_weights
            yield name, math.sqrt(sum(squares[id(w)].numpy().sum() for w in weights) / seen)

    def log_epoch(self, row: dict[str, float]) -> None:
        task, epoch = self._task, int(row["epoch"])
        slow = epoch % SLOW_EVERY == 0 or epoch >= task.config.epochs
        seen = task.snapshot(slow)
        scalars = {_tag(column): value for column, value in row.items() if column != "epoch"}
        scalars |= {f"gradient_norm/{name}": norm for name, norm in self._gradient_norms()}
        histograms = dict(seen.histograms)
        for name, tensor in self._couplings(to_unit(task.data.test.pixels[:SHOWN])).items():
            histograms[f"couplings/{name}"] = shares = np.array(tensor, np.float32)
            scalars[f"coupling_entropy/{name}"] = stats.entropy(shares, axis=-2).mean()
        summaries = [scalar_pb(name, value) for name, value in (scalars | seen.scalars).items()]
        if slow:
            histograms.update(self._weights())
        summaries += [events.image(name, sheets.tile(x)) for name, x in seen.pictures.items()]
        summaries += [_histogram(name, values) for name, values in histograms.items()]
        self._events.add(summaries, epoch)

    def _weights(self) -> Iterator[tuple[str, np.ndarray]]:
        for name in ("encoder", "decoder"):
            for layer in getattr(self._task.model, name).layers:
                for weight in layer.trainable_weights:
                    yield f"{name}/{layer.name}/{weight.name}", weight.numpy()

    def close(self, last_row: dict[str, float]) -> None:
        """Adds the projector and the hparams."""
        self._write_projector(self._task.snapshot(True))
        config = self._task.config
        settings = {  # The plugin takes no lists and no None.
            name: value if isinstance(value, bool | int | float | str) else str(value)
            for name, value in (config.options | config.to_dict()).items()
        }
        summary = hparams_pb(settings, trial_id=str(self._folder.parent))
        self._events.add([summary], int(last_row["epoch"]))

    def _write_projector(self, seen: Snapshot) -> None:
        data = self._task.data
        images = data.test.take(slice(len(seen.vectors)))
        np.savetxt(self._folder / "embeddings.tsv", seen.vectors, fmt="%.5g", delimiter="\t")
        labels = None if images.labels is None else np.array(data.class_names)[images.labels]
        named = {"label": labels, "cluster": seen.clusters, "source": images.names()}
        columns = [[name, *values] for name, values in named.items() if values is not None]
        rows = list(zip(*columns, strict=True))[len(columns) == 1 :]  # One column has no header.
        text = "".join("\t".join(" ".join(str(x).split()) for x in row) + "\n" for row in rows)
        (self._folder / "labels.tsv").write_text(text, "utf-8", "backslashreplace")

        stride = math.ceil(max(images.shape[:2]) / THUMBNAIL)
        thumbnails = to_bytes(to_unit(images.pixels[:, ::stride, ::stride]))
        (self._folder / "sprite.png").write_bytes(sheets.to_png(sheets.sprite(thumbnails)))

        config = projector.ProjectorConfig()
        embedding = config.embeddings.add(
            tensor_name="test_images", tensor_path="embeddings.tsv", metadata_path="labels.tsv"
        )
        embedding.sprite.image_path = "sprite.png"
        embedding.sprite.single_image_dim.extend([thumbnails.shape[2], thumbnails.shape[1]])
        (self._folder / "projector_config.pbtxt").write_text(text_format.MessageToString(config))
