"""Templates to Markdown, and Markdown to one self-contained HTML file."""

from collections.abc import Mapping
from typing import Any

import jinja2
from markdown_it import MarkdownIt

from common.views import pages
from experiments.report import tables

_TEMPLATES = jinja2.Environment(
    loader=jinja2.ChoiceLoader(
        [jinja2.PackageLoader("experiments.report"), jinja2.PackageLoader("experiments", "studies")]
    ),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["text"] = tables.text


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def to_html(markdown: str, images: Mapping[str, bytes]) -> str:
    """Embeds the images, by the paths under which the Markdown links them."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = parser.parse(markdown)
    for token in (child for block in tokens for child in block.children or ()):
        if token.type == "image":
            token.attrSet("src", pages.data_uri(images[str(token.attrGet("src"))]))
    body = parser.renderer.render(tokens, parser.options, {})
    return pages.render("page.html", title=tokens[1].content, body=body)
