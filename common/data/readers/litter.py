"""What lies among pictures and is no data: the litter of desktops and servers, and our output."""

import contextlib
import json
from pathlib import Path

NAMES = {
    *("@eadir", "@tmp", "@recycle", "@recently-snapshot", "@sharebin", "@synoresource"),
    *("#recycle", "#snapshot", "~snapshot", "~snapsht", "_vti_cnf", "lost+found", "__pycache__"),
    *("$recycle.bin", "recycler", "system volume information", "thumbs.db", "desktop.ini"),
    *("__macosx", "network trash folder", "temporary items", "icon\r", "ehthumbs.db"),
    *(".appledouble", ".git", ".ipynb_checkpoints", ".picasaoriginals", ".venv", ".wdmc"),
}
STARTS = ("._", "@__", ".@", ".thumb", ".trash", ".snapshot", ".stversions", ".partial-", "~$")
# Files that hold no picture, so that nobody need be warned of them.
PLAIN = {
    *(".txt", ".md", ".rst", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".toml"),
    *(".html", ".tex", ".log", ".cfg", ".ini", ".db", ".xlsx", ".xls", ".docx", ".url", ".lnk"),
    *(".py", ".ipynb", ".sh", ".m", ".keras", ".xmp", ".aae", ".thm", ".pp3", ".md5", ".cff"),
}
PLAIN_NAMES = {"readme", "license", "licence", "copying", "makefile"}
# The file that marks each kind of folder of ours, and what we write beside it.
RUN = {"figures", "tensorboard", "arrays.npz", "originals.npz", "partition.npz", "checkpoint.npz"}
RUN |= {"thumbnails", "embeddings.sqlite"}
OUTPUTS = {
    "config.json": RUN,
    "result.json": RUN,
    "clusters.json": RUN,
    "study.json": {"runs", "logs", "svm", "figures", "embeddings"},
    "sweep.json": {"runs", "logs", "svm", "plot.png"},
}


def is_litter(name: str) -> bool:
    return name.lower() in NAMES or name.lower().startswith(STARTS)


def is_plain(path: Path) -> bool:
    return path.suffix.lower() in PLAIN or path.name.lower() in PLAIN_NAMES


def _is_ours(marker: Path) -> bool:
    """Tells our own JSON files from others of the same name, by their format number."""
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        content = json.loads(marker.read_bytes())
        complete = "config" in content or OUTPUTS[marker.name] is not RUN
        return isinstance(content["format"], int) and complete
    return False


def output_in(folder: Path, names: set[str], top: bool) -> set[str]:
    """Returns those of a folder's entries that we wrote.

    A run has its folder to itself. A study or a sweep may have been put beside pictures.
    """
    written = [OUTPUTS[name] for name in names & OUTPUTS.keys() if _is_ours(folder / name)]
    return names if RUN in written and not top else names & set().union(*written)
