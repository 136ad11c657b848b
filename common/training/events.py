"""Writes TensorBoard's event files with TensorBoard's own classes, so under any back end."""

import time
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.image import metadata
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util import tensor_util

from common.data.pixels import sheets


def image(tag: str, pixels: np.ndarray) -> Summary:
    """Returns the summary of one 8-bit image [H, W, C]."""
    height, width, _ = pixels.shape
    parts = np.array([b"%d" % width, b"%d" % height, sheets.to_png(pixels)], object)
    about = metadata.create_summary_metadata(display_name=None, description=None)
    value = Summary.Value(tag=tag, metadata=about, tensor=tensor_util.make_tensor_proto(parts))
    return Summary(value=[value])


class EventFile:
    """A new file in the folder, which TensorBoard reads after any that a stopped run left."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        self._path = folder / f"events.out.tfevents.{seconds}.{nanoseconds:09}"
        self._append([Event(wall_time=time.time(), file_version="brain.Event:2")])

    def add(self, summaries: list[Summary], step: int) -> None:
        self._append([Event(wall_time=time.time(), step=step, summary=each) for each in summaries])

    def _append(self, events: list[Event]) -> None:
        with open(self._path, "ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())
