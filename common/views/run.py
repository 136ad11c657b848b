"""The figures and pages of one finished run."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from matplotlib.figure import Figure

from common import files
from common.data.images import Dataset
from common.method import Method
from common.runs.folder import RunFolder
from common.runs.record import Record
from common.views import explorer, pages, plots


class Views(NamedTuple):
    """What a model shows, given its record, the model itself and the images."""

    figures: dict[str, Figure]
    gallery: Callable[[], str]  # Called once the files that its header lists are written.
    space: explorer.Space
    files: Mapping[str, bytes] = MappingProxyType({})  # Any others, by their path in the folder.


def write(method: Method, folder: RunFolder, data: Dataset) -> None:
    """Writes the views if they are missing. The explorer comes last, and marks them complete."""
    if not folder.lacks_views:
        return
    with files.locked(folder.path):
        run = pages.Filed(**vars(Record.read(folder.path)), folder=folder)
        views = method.views(run, method.read(folder.model), data)
        folder.figures.mkdir(exist_ok=True)
        for name, figure in views.figures.items():
            files.write_bytes(folder.figures / f"{name}.png", plots.to_png(figure))
        for name, content in views.files.items():
            with files.writing(path := folder.path / name):
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(content)
        files.write_text(folder.gallery, views.gallery())
        files.write_text(folder.explorer, explorer.page(run, data, views.space))
