"""HTML pages that stand alone: one file, with its pictures inside. Templates escape all text."""

import base64
from typing import Any

import jinja2
import numpy as np

from common.data.images import Dataset
from common.data.pixels import sheets
from common.runs.record import Record

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("common.views"),
    autoescape=jinja2.select_autoescape(["html"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TITLES = {"cvl": "CVL", "bcaps": "B-Caps", "guided": "Guided clustering (ours, not CVL)"}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def data_uri(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def picture_uri(image: np.ndarray) -> str:
    """Of an 8-bit image [H, W, C]."""
    return data_uri(sheets.to_png(image))


def heading(run: Record, data: Dataset) -> dict[str, str]:
    """A run's title, and the words for the images that its pages show."""
    shown = "test images" if data.held_out else "training images, as there is no test split"
    method = TITLES.get(run.config.get("preset", ""), TITLES[run.model])
    return {"title": f"{method} on {run.config['dataset']}", "shown": shown}
