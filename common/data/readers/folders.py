"""A folder of pictures, with or without class subfolders, with or without train/ and test/."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from common.data import limits
from common.data.readers import pictures
from common.data.stored import OTHER, TEST, TRAIN, Found
from common.errors import UserError


def _is_output(folder: Path) -> bool:
    """Whether this is a run of ours, whose figures are no data."""
    return all((folder / name).exists() for name in ("config.json", "history.csv"))


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path | None]:
    """Yields each picture, and None for each entry that is passed over. Follows links."""
    above |= {folder.resolve()}
    for path in folder.iterdir():
        if path.name.startswith("."):
            yield None
        elif path.is_dir():
            yield from [None] if path.resolve() in above or _is_output(path) else _walk(path, above)
        else:
            yield path if path.suffix.lower() in pictures.SUFFIXES else None


def find(folder: Path) -> Found:
    """The pictures, sorted by path. A label is the first subfolder, below any train/ or test/."""
    entries = list(itertools.islice(_walk(folder, frozenset()), 2 * limits.MOST_IMAGES))
    sources = sorted(path.relative_to(folder).as_posix() for path in entries if path)
    limits.check_count(max(len(sources), len(entries) // 2 + 1), str(folder))
    passed = f"{len(entries) - len(sources):,} hidden or non-image files"
    if not sources:
        raise UserError(f"{folder} holds no PNG, JPEG, TIFF, BMP or WebP images, and {passed}")

    tops = {source.partition("/")[0].lower() for source in sources}
    parts = []
    for source in sources:
        *folders, _ = source.split("/")
        split = TRAIN
        if TRAIN in tops:
            top = folders.pop(0).lower() if folders else OTHER
            split = top if top in (TRAIN, TEST) else OTHER
        parts.append(pictures.find(folder / source, source, split, "".join(folders[:1])))
    notes = [f"Passed over {passed}"] if len(entries) > len(sources) else []
    return Found(parts, notes, pictures=True)
