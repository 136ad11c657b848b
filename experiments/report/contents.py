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
    """As GitHub makes it, so that one link serves the Markdown and the HTML."""
    return re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")


def headings(markdown: str) -> list[Heading]:
    found, seen = [], collections.Counter[str]()
    for marks, title in HEADING.findall(markdown):
        name = anchor(title)
        found.append(Heading(len(marks), title, f"{name}-{seen[name]}" if seen[name] else name))
        seen[name] += 1
    return found


def resolved(markdown: str) -> str:
    """Completes links such as `#table-2`. One to a section that is absent becomes plain text."""
    anchors = [heading.anchor for heading in headings(markdown)]

    def complete(match: re.Match) -> str:
        label, start = match.groups()
        found = [each for each in anchors if f"{each}-".startswith(f"{start}-")]
        return f"[{label}](#{start if start in found else found[0]})" if found else label

    return INNER_LINK.sub(complete, markdown)


def split(markdown: str) -> tuple[str, str]:
    """The opening, and the sections."""
    opening, mark, sections = markdown.partition("\n## ")
    return opening, mark + sections


def inserted(markdown: str) -> str:
    """With the list of its sections after the opening."""
    opening, sections = split(markdown)
    links = [f"[{each.title}](#{each.anchor})" for each in headings(markdown) if each.level == 2]
    return f"{opening}\n**Contents:** {' · '.join(links)}\n{sections}" if links else markdown
