"""Templates to Markdown, and Markdown to one self-contained HTML file."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
from markdown_it import MarkdownIt
from markdown_it.token import Token

from common.runs.record import RESULT
from common.views import pages
from experiments.report import contents, tables, verdicts, wording

_TEMPLATES = jinja2.Environment(
    loader=jinja2.ChoiceLoader(
        [
            jinja2.PackageLoader("experiments.report"),
            jinja2.PackageLoader("experiments", "studies"),
            jinja2.PackageLoader("common.views"),
        ]
    ),
    autoescape=jinja2.select_autoescape(["html"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["text"] = tables.text
_TEMPLATES.globals |= {"wording": wording, "spread": tables.SPREAD}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def _mark_verdicts(tokens: Sequence[Token]) -> None:
    """Gives each its class, and each part of its evidence a line."""
    for index, (cell, inline) in enumerate(itertools.pairwise(tokens)):
        kind = inline.content.partition(":")[0]
        if cell.type in ("th_open", "td_open") and kind in verdicts.KINDS:
            cell.attrSet("class", f"verdict {contents.anchor(kind)}")
            for evidence in tokens[index + 4].children or ():
                evidence.content = evidence.content.replace("; ", ";\n")


def _mark_sources(tokens: Sequence[Token]) -> None:
    """Marks the heading of each column that says whose numbers a row holds."""
    for cell, inline in itertools.pairwise(tokens):
        if cell.type == "th_open" and inline.content in ("Source", "Reading"):
            cell.attrSet("class", "source")


def _lead_to_rows(inlines: Sequence[Token]) -> None:
    """Points each link to a record at the row that names its run. That row links to the file."""
    links = [
        (token, match[1], label.content == match[1])
        for token, label in itertools.pairwise(inlines)
        if (match := re.fullmatch(f"runs/(.+)/{RESULT}", str(token.attrGet("href"))))
    ]
    listed = {name for _, name, whole in links if whole}
    for token, name, whole in links:
        if whole:
            token.attrSet("id", name)
        elif name in listed:
            token.attrs |= {"href": f"#{name}", "title": name}


def to_html(markdown: str, images: Mapping[str, bytes]) -> str:
    """Embeds the images, by the paths under which the Markdown links them."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens, headings = parser.parse(markdown), contents.headings(markdown)
    for token, heading in zip(
        (t for t in tokens if t.type == "heading_open"), headings, strict=False
    ):
        token.attrSet("id", heading.anchor)
    inlines = [child for block in tokens for child in block.children or ()]
    for token in inlines:
        if token.type == "image":
            token.attrSet("src", pages.data_uri(images[str(token.attrGet("src"))]))
    _mark_verdicts(tokens)
    _mark_sources(tokens)
    _lead_to_rows(inlines)
    body = parser.renderer.render(tokens, parser.options, {})
    body = body.replace("<table>", '<div class="scroll" tabindex="0"><table>')
    opening, mark, sections = body.replace("</table>", "</table></div>").partition("<h2")
    return render(
        "report.html",
        title=tokens[1].content,
        opening=opening,
        sections=mark + sections,
        contents=[each._replace(title=parser.renderInline(each.title)) for each in headings[1:]],
    )
