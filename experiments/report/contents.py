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


def resolved(markdown: str) -> str:
    """Completes links such as `#table-2`. One to a section that is absent becomes plain text."""
    anchors = [heading.anchor for heading in headings(markdown)]

    def complete(match: re.Match) -> str:
        label, start = match.groups()
        matches = [each for each in anchors if f"{each}-".startswith(f"{start}-")]
        return f"[{label}](#{start if start in matches else matches[0]})" if matches else label

    return INNER_LINK.sub(complete, markdown)


def split(markdown: str) -> tuple[str, str]:
    """Returns the opening, and the sections."""
    opening, mark, sections = markdown.partition("\n## ")
    return opening, mark + sections


def inserted(markdown: str) -> str:
    """Returns the page with the list of its sections after the opening."""
    opening, sections = split(markdown)
    links = [f"[{each.title}](#{each.anchor})" for each in headings(markdown) if each.level == 2]
    return f"{opening}\n**Contents:** {' · '.join(links)}\n{sections}" if links else markdown
