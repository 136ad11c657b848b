"""Matches the names in a file of embeddings, labels or corrections to the names of images."""

import collections
import posixpath
import unicodedata
from collections.abc import Sequence

import numpy as np

from common.data.wording import some


def plain(name: str) -> str:
    """Spells a path the same on every system, and drops a spreadsheet's guarding apostrophe."""
    name = unicodedata.normalize("NFC", name).strip().removeprefix("'")
    return posixpath.normpath(name.replace("\\", "/"))


def _tails(name: str) -> list[str]:
    """Returns a/b/c, b/c and c for a/b/c."""
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _claims(names: list[str], sources: list[str]) -> dict[str, list[tuple[int, list[str]]]]:
    """Maps each image to the rows whose name fits it, each with all the images that it fits."""
    known, ending = set(sources), collections.defaultdict(list)
    for source in dict.fromkeys(sources):
        for tail in _tails(source):
            ending[tail].append(source)
    exact, claims = known.intersection(names), collections.defaultdict(list)
    for row, name in enumerate(names):
        within = [tail for tail in _tails(name) if tail in known][:1]
        fitted = within if name in known else ending.get(name, within)
        for source in fitted:
            if name == source or source not in exact:
                claims[source].append((row, fitted))
    return claims


def rows(names: Sequence[str], sources: Sequence[str], wanted: np.ndarray) -> np.ndarray:
    """Returns the row of each image at the positions `wanted`.

    A name fits an image if either path ends with the other. Where no name fits any image, the
    images' suffixes are dropped.
    """
    written, images = list(map(plain, names)), list(map(plain, sources))
    if not (claims := _claims(written, images)):
        images = [posixpath.splitext(image)[0] for image in images]
        claims = _claims(written, images)
    if missing := [sources[i] for i in wanted if images[i] not in claims]:
        raise ValueError(f"it has no row for {some(missing)}. Its names are {some(names)}")
    owners: dict[str, str] = {}
    for index in wanted:
        (row, fitted), *more = claims[images[index]]
        if more:
            doubles = some([names[row], *(names[other] for other, _ in more)])
            raise ValueError(f"it has several rows for {sources[index]}, named {doubles}")
        if (owner := owners.setdefault(images[index], sources[index])) != sources[index]:
            fitted = [owner, sources[index]]
        if len(fitted) > 1:
            raise ValueError(f"its name {names[row]} fits {some(fitted)}: give whole paths")
    return np.array([claims[images[index]][0][0] for index in wanted])


def any_rows(names: Sequence[str], sources: Sequence[str]) -> np.ndarray:
    """Returns the row of every image, or −1 where it has none. At least one must have a row."""
    written, images = list(map(plain, names)), list(map(plain, sources))
    bare = [posixpath.splitext(image)[0] for image in images]
    for spelling in (images, bare):
        if claims := _claims(written, spelling):
            break
    wanted = np.flatnonzero([not claims or image in claims for image in spelling])
    matched = np.full(len(sources), -1)
    matched[wanted] = rows(names, sources, wanted)
    return matched


def places(names: Sequence[str], sources: Sequence[str], paths: Sequence[str] | None) -> list[int]:
    """Returns the place of the one source that each name fits, or −1 if none or several do.

    A name fits the source of that name, or else the file whose whole path ends with it. So
    2023/a.jpg never fits an a.jpg that lies in another folder.
    """
    if not names:
        return []
    fitted = collections.defaultdict(list)
    for place, path in enumerate(paths or ()):
        for tail in _tails(plain(path)):
            fitted[tail].append(place)
    fitted.update({plain(source): [place] for place, source in enumerate(sources)})
    return [found[0] if len(found := fitted[plain(name)]) == 1 else -1 for name in names]
