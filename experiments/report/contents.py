"""A Markdown page's headings: their anchors, the links to them, and the list of them."""

import collections
import re
from typing import NamedTuple

HEADING = re.compile(r"^(#+) (.*)", re.MULTILINE)
INNER_LINK = re.compile(r"(?<!\\)\[((?:\\.|[^\[\]\\])*)\]\(#([^)]*)\)")


class Heading(NamedTuple):
    level: int
    title: str  # In Markdown.
    anchor: str


def anchor(title: str) -> str:
    """Returns a heading's anchor as GitHub makes it, so one link serves Markdown and HTML."""
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def headings(markdown: str) -> list[Heading]:
    listed, seen = [], collections.Counter[str]()
    for marks, title in HEADING.findall(markdown):
        name = anchor(title)
        listed.append(Heading(len(marks), title, f"{name}-{seen[name]}" if seen[name] else name))
        seen[name] += 1
    return listed


def _completed(start: str, anchors: list[str]) -> str | None:
    """Returns the first anchor that begins with these words, unless one equals them."""
    matches = (each for each in anchors if each.startswith(f"{start}-"))
    return start if start in anchors else next(matches, None)


def resolved(markdown: str) -> str:
    """Completes links such as `#table-2`. One to a section that is absent becomes plain text."""
    anchors = [heading.anchor for heading in headings(markdown)]

    def complete(match: re.Match) -> str:
        label, target = match[1], _completed(match[2], anchors)
        return f"[{label}](#{target})" if target else label

    return INNER_LINK.sub(complete, markdown)


def with_addition(markdown: str, section: str, addition: str) -> str:
    """Adds text to the section whose heading begins so, just before the next heading."""
    anchors = [heading.anchor for heading in headings(markdown)]
    if not (target := _completed(anchor(section), anchors)):
        return markdown
    starts = [*(match.start() for match in HEADING.finditer(markdown)), len(markdown)]
    end = starts[anchors.index(target) + 1]
    return f"{markdown[:end].rstrip()}\n\n{addition}\n\n{markdown[end:]}"


def split(markdown: str) -> tuple[str, str]:
    """Returns the opening, and the sections."""
    opening, mark, sections = markdown.partition("\n## ")
    return opening, mark + sections


def inserted(markdown: str) -> str:
    """Returns the page with the list of its sections after the opening."""
    opening, sections = split(markdown)
    links = [f"[{each.title}](#{each.anchor})" for each in headings(markdown) if each.level == 2]
    return f"{opening}\n**Contents:** {' · '.join(links)}\n{sections}" if links else markdown
