"""A folder of pictures."""

import collections
import itertools
from collections.abc import Iterator
from pathlib import Path

from common.data import limits
from common.data.readers import hierarchy, litter, pictures
from common.data.stored import Input
from common.data.wording import some
from common.errors import UserError

PICTURE, NO_DATA, HIDDEN, UNKNOWN = "picture", "no data", "hidden", "unknown"
GLANCE = 1000  # The entries of a hidden folder that are searched for a picture.


def _shows_pictures(path: Path) -> bool:
    inside = itertools.islice(path.rglob("*"), GLANCE) if path.is_dir() else [path]
    return any(each.suffix.lower() in pictures.SUFFIXES for each in inside)


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[tuple[str, Path]]:
    """Yields what each entry is, and the entry. Follows links."""
    try:
        paths = list(folder.iterdir())
    except OSError:
        yield PICTURE, folder  # It is then named with the other files that cannot be read.
        return
    ours = litter.output_in(folder, {path.name for path in paths}, top=not above)
    above |= {folder.resolve()}
    for path in paths:
        if path.name in ours or litter.is_litter(path.name):
            yield NO_DATA, path
        elif path.name.startswith("."):
            yield HIDDEN if _shows_pictures(path) else NO_DATA, path
        elif path.is_dir():
            yield from [(NO_DATA, path)] if path.resolve() in above else _walk(path, above)
        elif litter.is_plain(path):
            yield NO_DATA, path
        else:
            yield PICTURE if pictures.is_picture(path) else UNKNOWN, path


def find(folder: Path, skip: bool) -> Input:
    """Returns the pictures, sorted by path."""
    kinds = collections.defaultdict(list)
    for count, (kind, path) in enumerate(_walk(folder, frozenset())):
        kinds[kind].append(path.relative_to(folder).as_posix())
        limits.check_count(max(len(kinds[PICTURE]), count // 2 + 1), str(folder))
    sources, no_data, hidden, unknown = (
        sorted(kinds[kind]) for kind in (PICTURE, NO_DATA, HIDDEN, UNKNOWN)
    )
    if not sources:
        rest = some([*unknown, *hidden, *no_data]) or "nothing else"
        raise UserError(f"{folder} holds no {pictures.IN_WORDS} images. It holds {rest}")

    above = [tuple(source.split("/")[:-1]) for source in sources]
    meanings = hierarchy.meanings(collections.Counter(above))
    entries = ((str(folder / s), s, *meanings[f]) for s, f in zip(sources, above, strict=True))
    contents = pictures.find(entries, skip)
    if no_data:
        contents.notes.append(f"Passed over {len(no_data):,} hidden or non-image files")
    if hidden:
        contents.warnings.append(f"Left out the hidden pictures of {folder}: {some(hidden)}")
    if unknown:
        contents.warnings.append(
            f"Left out files of {folder} whose format is not read: {some(unknown)}"
        )
    return contents
