"""HTML pages that stand alone: one file, with its pictures inside. Templates escape all text."""

import base64
import dataclasses
from typing import Any, NamedTuple

import jinja2
import numpy as np

from common.data.images import Dataset
from common.data.pixels import sheets
from common.runs.folder import RunFolder
from common.runs.record import Record

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("common.views"),
    autoescape=jinja2.select_autoescape(["html"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TITLES = {
    "cvl": "CVL",
    "bcaps": "B-Caps",
    "guided": "Guided clustering (ours, not CVL)",
    "templates": "CVL with templates (ours)",
}
# The file that marks a folder of runs, and that folder's own page.
OWNERS = {"study.json": ("Report", "report.html"), "sweep.json": ("Sweep", "table.md")}


@dataclasses.dataclass(frozen=True)
class Filed(Record):
    """A record with its folder. Its pages name the run, and link to the folder's other files."""

    folder: RunFolder


class Masthead(NamedTuple):
    name: str
    facts: list[str]
    pages: dict[str, str]
    files: list[str]


def render(template: str, /, **values: Any) -> str:
    """Renders a page. It knows its file's name as `template`, unless the caller passes another."""
    return _TEMPLATES.get_template(template).render({"template": template} | values)


def data_uri(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def picture_uri(image: np.ndarray) -> str:
    """Returns the data URI of an 8-bit image [H, W, C]."""
    return data_uri(sheets.to_png(image))


def _masthead(run: Filed, data: Dataset) -> Masthead:
    path, epochs = run.folder.path.resolve(), len(run.history)
    facts = [
        f"{run.config['dataset']}, {len(data.train):,} training images",
        "×".join(map(str, data.train.shape)),
        f"seed {run.config['seed']}",
        f"{epochs} epoch{'s' * (epochs != 1)}",
    ]
    pages = {"Gallery": run.folder.gallery.name, "Explorer": run.folder.explorer.name}
    for marker, (label, page) in OWNERS.items():
        if path.parent.name == "runs" and (path.parents[1] / marker).exists():
            pages[label] = f"../../{page}"
    patterns = (f"{run.folder.figures.name}/[!.]*.png", "[!.]*.csv", run.folder.result.name)
    files = [file.relative_to(path).as_posix() for p in patterns for file in sorted(path.glob(p))]
    return Masthead(path.name, facts, pages, files)


def heading(run: Record, data: Dataset) -> dict[str, Any]:
    """Returns a run's title, the words for the images that its pages show, and any masthead."""
    shown = "test images" if data.held_out else "training images, as there is no test split"
    method = TITLES.get(run.config.get("preset", ""), TITLES[run.model])
    if run.config.get("encoder") == "dense":
        method = "Dense VAE" if run.config["sampling"] != "none" else "Dense autoencoder"
    masthead = {"masthead": _masthead(run, data)} if isinstance(run, Filed) else {}
    return {"title": f"{method} on {run.config['dataset']}", "shown": shown, **masthead}
