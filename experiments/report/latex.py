"""A table as LaTeX, which compiles by itself and goes into a paper with \\input."""

import re
import unicodedata
from collections.abc import Sequence

from experiments.report.tables import Bold, Table

PAGE = 40  # Rows in one table.
SIGNS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
SIGNS |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
SIGNS |= {"±": r"$\pm$", "−": "$-$", "–": "--", "`": r"\`{}", "ß": r"\ss{}"}
SIGNS |= {sign: f"\\{sign}" for sign in "&%$#_{}"}
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))

# Only a document class defines \thetable, so it tells whether a paper has already begun.
START = r"""% Run pdflatex on this file, or \input it. With graphicx, a wide table shrinks to fit.
\ifdefined\thetable \def\sweepend{} \else
  \documentclass{article} \usepackage[margin=2cm]{geometry} \usepackage{graphicx}
  \begin{document} \def\sweepend{\end{document}}
\fi
"""
TABLE = r"""\begin{table}[htbp]
\centering
\caption{%s}
\smallskip
\sbox0{\begin{tabular}{%s}
\hline
%s
\hline
%s
\hline
\end{tabular}}
\providecommand{\resizebox}[3]{#3}
\ifdim\wd0>\linewidth \resizebox{\linewidth}{!}{\usebox0}\else \usebox0\fi
%s\end{table}
"""
NOTE = r"""\par\smallskip{\footnotesize\raggedright %s %s.\par}
"""


def _character(character: str) -> str:
    """Escapes a character. One that pdflatex has no glyph for is given by its code point."""
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if character in SIGNS or " " <= character <= "~":
        return SIGNS.get(character, character)
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in ACCENTS:
        return f"\\{ACCENTS[marks[0]]}{{{letter}}}"
    return f"(U+{ord(character):04X})"


def text(value: object) -> str:
    """Keeps any value from being read as LaTeX."""
    words = re.sub(r"-(?=-)", "-\n", unicodedata.normalize("NFC", " ".join(str(value).split())))
    plain = "{}".join("".join(map(_character, part)) for part in words.split("\n"))
    return rf"\textbf{{{plain}}}" if isinstance(value, Bold) else plain


def _line(cells: Sequence[object], mark: str = "") -> str:
    first, *others = map(text, cells)
    return " & ".join([first + mark, *others]) + r" \\"


def _part(table: Table, rows: Sequence[tuple[list, str]], caption: str) -> str:
    """Returns a table of these rows. Their notes stand below it, each with a number."""
    notes = dict.fromkeys(note for _, note in rows if note)
    marks = {note: rf"\textsuperscript{{({number})}}" for number, note in enumerate(notes, 1)}
    lines = "\n".join(_line(cells, marks.get(note, "")) for cells, note in rows)
    below = "".join(NOTE % (mark, text(note)) for note, mark in marks.items())
    columns = "l" * table.labels + "r" * (len(table.header) - table.labels)
    return TABLE % (text(caption), columns, _line(table.header), lines, below)


def document(table: Table, caption: str) -> str:
    starts = range(0, len(table.rows), PAGE)
    parts = (_part(table, table.rows[at : at + PAGE], caption) for at in starts)
    return START + "\\clearpage\n".join(parts) + "\\sweepend\n"
