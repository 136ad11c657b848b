"""Finds the copies among pictures, and the best file of each set.

Near neighbours are the candidates. Their small grey signatures sort out most of them, and only the
rest are decoded and compared by `pixel_match`. `best_file` then says which may stand for the other.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import fft, sparse
from scipy.sparse import csgraph

from common.errors import UserError
from common.graph import neighbours
from common.graph.duplicates import IDENTICAL, Duplicates
from grouping.duplicates import best_file, pixel_match
from grouping.duplicates.best_file import File
from grouping.duplicates.pixel_match import TURNS, Box, Turn
from grouping.duplicates.traits import Traits

SIDE = 32  # A signature is a grey picture of this many pixels a side.
VIEW = 10  # Candidates are first compared at this size.
CANDIDATES = 3  # Each picture proposes this many neighbours in each of two spaces.
PROBED = 6  # A copy lies so near its original that these few cells of an index hold it.
# The spans of a side that a crop is first tried at. The alignment finds those in between.
SPANS = np.array([(0, 1), (0.05, 0.95), (0.1, 0.9), (0.17, 0.83), (0, 0.9), (0.1, 1)])
SPANS = np.concatenate([SPANS, [(0, 0.8), (0.2, 1)]])
ROUGH, ALIGNED = 0.88, 0.985  # The correlations that a pair needs before and after alignment.
MOST_RIVALS = 4  # A picture is compared with at most this many others that may be its original.
REVERSED = (
    "reversed: "  # It precedes the kind where the supposed copy proves to be the better file.
)


class Pictures(NamedTuple):
    keys: Sequence[str]  # Pictures with equal keys have equal content.
    signatures: np.ndarray  # [N, SIDE, SIDE]
    sizes: np.ndarray  # [N, 3]: the width, the height, and the file's bytes.
    is_link: np.ndarray  # [N]
    # Decodes a picture in RGB. It may be reduced, but no side to less than the second argument.
    read: Callable[[int, int], Image.Image]
    traits: Callable[[int], Traits] = lambda row: Traits()


def signature(picture: Image.Image) -> np.ndarray:
    return np.asarray(picture.convert("L").resize((SIDE, SIDE), Image.Resampling.BOX))


def _unit(views: np.ndarray) -> np.ndarray:
    """Flattens pictures [..., h, w] to vectors whose inner products are correlations."""
    flat = views.reshape(*views.shape[:-2], -1)
    flat = flat - flat.mean(axis=-1, keepdims=True)
    return flat / (np.linalg.norm(flat, axis=-1, keepdims=True) + 1e-6)


def _turn_free(signatures: np.ndarray) -> np.ndarray:
    """Describes signatures by their low frequencies, which no turn or mirror changes: [N, 64]."""
    basis = fft.dct(np.eye(SIDE, dtype=np.float32), axis=0)[:8]
    parts = np.array_split(signatures, 1 + len(signatures) // 4096)
    waves = np.concatenate([np.abs(basis @ np.float32(part) @ basis.T) for part in parts])
    waves[:, 0, 0] = 0
    swapped = waves.swapaxes(1, 2)
    upper = np.tri(8, dtype=bool)
    return _unit(np.sqrt(np.where(upper, np.maximum(waves, swapped), np.minimum(waves, swapped))))


@functools.cache
def _span_averages() -> np.ndarray:
    """Returns the matrix [spans × VIEW, SIDE] that shrinks each span of a side to VIEW pixels."""
    edges = np.linspace(SPANS[:, 0] * SIDE, SPANS[:, 1] * SIDE, VIEW + 1, axis=1)[..., None]
    overlaps = np.diff((edges - np.arange(SIDE)).clip(0, 1), axis=1)
    return np.float32(overlaps / overlaps.sum(axis=2, keepdims=True)).reshape(-1, SIDE)


def _rough_matches(wholes: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compares pairs of signatures under every crop and turn. Returns the best score and index."""
    average, count = _span_averages(), len(SPANS)
    crops = (average @ np.float32(wholes) @ average.T).reshape(-1, count, VIEW, count, VIEW)
    crops = _unit(crops.swapaxes(2, 3)).reshape(len(wholes), count**2, -1)
    small = (average[:VIEW] @ np.float32(parts) @ average[:VIEW].T).reshape(len(parts), -1)
    pixels = Image.fromarray(np.arange(VIEW**2, dtype=np.int32).reshape(VIEW, VIEW))
    orders = np.stack([np.asarray(pixel_match.turned(pixels, turn)) for turn in TURNS])
    scores = (crops @ _unit(small[:, orders]).swapaxes(1, 2)).reshape(len(wholes), -1)
    return scores.max(axis=1), scores.argmax(axis=1)


def _poses(signatures: np.ndarray, pairs: np.ndarray) -> Iterator[tuple[int, int, Turn, Box]]:
    """Yields each pair (whole, part) whose signatures match, with the part's turn and region."""
    for block in np.array_split(pairs, 1 + len(pairs) // 512):
        scores, best = _rough_matches(signatures[block[:, 0]], signatures[block[:, 1]])
        for (whole, part), index in zip(block[scores > ROUGH], best[scores > ROUGH], strict=True):
            rows, columns, turn_index = np.unravel_index(
                index, (len(SPANS), len(SPANS), len(TURNS))
            )
            turn, box = list(TURNS)[turn_index], np.stack([SPANS[columns], SPANS[rows]], 1).ravel()
            images = Image.fromarray(signatures[whole]), Image.fromarray(signatures[part])
            images = images[0], pixel_match.turned(images[1], turn)
            box = pixel_match.aligned(*images, box, (20, 20))
            if pixel_match.correlation(*images, box) > ALIGNED:
                yield int(whole), int(part), turn, box


def _match(pictures: Pictures, whole: int, part: int, palette: bool) -> tuple[Turn, Box] | None:
    """Returns the turn of `part`, and the region of `whole`, under which their pixels agree."""
    for _, _, turn, box in _poses(pictures.signatures, np.array([[whole, part]])):
        original, copy = (
            pictures.read(row, pixel_match.LONGEST_SIDE // 2) for row in (whole, part)
        )
        # A page of text looks much the same in its signature whichever way it is turned.
        for each in dict.fromkeys([turn, None]):
            region = pixel_match.region_of_copy(
                original, pixel_match.turned(copy, each), box, palette
            )
            if region is not None:
                return each, region
    return None


def _kind(pictures: Pictures, whole: int, part: int) -> str:
    """Says what kind of copy of `whole` the `part` is. An empty text means that it is none."""
    traits = pictures.traits(whole), pictures.traits(part)
    one_has_palette = traits[0].has_all_colours != traits[1].has_all_colours
    if any(each.hides_content for each in traits):
        return ""
    if not (match := _match(pictures, whole, part, one_has_palette)):
        return ""
    turn, region = match
    share = np.prod(region[2:] - region[:2])
    scale = np.prod(pictures.sizes[part, :2] / pictures.sizes[whole, :2]) / share
    # Fine detail shows only at full size, or at several times the size of the smaller picture.
    least = 4 * int(pictures.sizes[[whole, part], :2].min())
    try:
        original, copy = pictures.read(whole, least), pictures.read(part, least)
    except UserError:  # It is too large to decode so finely.
        return ""
    original = original.crop(tuple(np.rint(region * np.tile(original.size, 2))))
    files = File(original, traits[0]), File(pixel_match.turned(copy, turn), traits[1], turn)
    if not (better := best_file.better_of(*files, bool(share < 1))):
        return ""
    changes = TURNS[turn], "cropped" * int(share < 0.97), "resized" * int(abs(np.log(scale)) > 0.04)
    return REVERSED * (better is files[1]) + (" and ".join(filter(None, changes)) or "saved again")


def _candidates(pictures: Pictures, rows: np.ndarray, vectors: np.ndarray) -> sparse.csr_array:
    """Returns how much [N, N] of one picture another shows, for pairs whose signatures match."""
    pairs = [np.empty((0, 2), int)]
    for points in (vectors[rows], _turn_free(pictures.signatures[rows])) * (len(rows) > 1):
        near = rows[neighbours.nearest(points, CANDIDATES, probed=PROBED)[1]]
        pairs.append(np.stack([np.repeat(rows, near.shape[1]), near.ravel()], axis=1))
    both_ways = np.unique(np.concatenate([*pairs, *(each[:, ::-1] for each in pairs)]), axis=0)
    shares = sparse.dok_array((len(vectors), len(vectors)))
    for whole, part, _, box in _poses(pictures.signatures, both_ways) if len(both_ways) else ():
        shares[whole, part] = np.prod(box[2:] - box[:2])
    return shares.tocsr()


def find(pictures: Pictures, vectors: np.ndarray, verdicts: MutableMapping[str, str]) -> Duplicates:
    """Finds the copies among pictures with embeddings [N, F]. `verdicts` caches the comparisons.

    Each copy is confirmed against the best file of its set itself, so sets never form by chaining.
    Of identical files, a real one is kept rather than a link to it.
    """
    originals, kinds, first = np.arange(len(vectors)), [""] * len(vectors), dict[str, int]()
    for row in np.argsort(pictures.is_link, kind="stable"):
        originals[row] = first.setdefault(pictures.keys[row], row)
    pictures = pictures._replace(read=functools.lru_cache(MOST_RIVALS + 2)(pictures.read))
    shares = _candidates(pictures, np.unique(originals), vectors)
    is_crop = np.isin(np.arange(len(vectors)), shares.indices[shares.data < 0.9])
    width, height, size = pictures.sizes.T
    families = csgraph.connected_components(shares, directed=False)[1]
    # The likeliest original comes first. A later file that proves better takes over its set.
    ranking = np.lexsort((-size, -width * height, is_crop, families))

    def kind(whole: int, part: int) -> str:
        if (pair := f"{pictures.keys[whole]} {pictures.keys[part]}") not in verdicts:
            verdicts[pair] = _kind(pictures, whole, part)
        return verdicts[pair]

    def mark(row: int, original: int, described: str) -> None:
        is_copy = described and not described.startswith(REVERSED)
        originals[row], kinds[row] = (original, described) if is_copy else (row, "")

    for _, family in itertools.groupby(ranking.tolist(), families.__getitem__):
        best, *others = family
        kept = [best]
        for row in others:
            distances = np.abs(np.int16(pictures.signatures[kept]) - pictures.signatures[row])
            proposed = shares[kept, [row] * len(kept)] > 0
            for index in np.lexsort((distances.sum(axis=(1, 2)), ~proposed))[:MOST_RIVALS]:
                if not (described := kind(rival := kept[index], row)):
                    continue
                if described.startswith(REVERSED):
                    kept[index] = row
                    mark(rival, row, described.removeprefix(REVERSED))
                    for member in (each for each in (best, *others) if originals[each] == rival):
                        mark(member, row, kind(row, member))
                else:
                    mark(row, rival, described)
                break
            else:
                kept.append(row)
    for row, key in enumerate(pictures.keys):
        if row != first[key]:
            kinds[row] = kinds[first[key]] or ("link" if pictures.is_link[row] else IDENTICAL)
            originals[row] = originals[first[key]]
    return Duplicates(originals, kinds)
