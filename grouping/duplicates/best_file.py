"""Says which of two files that show the same picture may stand for the other.

Size decides nothing by itself, since a GIF, an enlargement and a conversion to PNG all outweigh
their original. One file stands for another only if it is at least as good in every respect. If each
has something that the other lacks, or if there is any doubt, both are kept.
"""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageStat
from scipy import fft

from grouping.duplicates.pixel_match import Turn, turned
from grouping.duplicates.traits import Traits

FILTERS = [Image.Resampling[name] for name in ("BICUBIC", "LANCZOS", "BILINEAR", "NEAREST")]
UNDOING: dict[Turn, Turn] = {  # Every other turn undoes itself.
    Image.Transpose.ROTATE_90: Image.Transpose.ROTATE_270,
    Image.Transpose.ROTATE_270: Image.Transpose.ROTATE_90,
}
REMADE = 0.1  # A remake counts if it leaves no more than this share of the files' difference.
FAINTEST = 3.0  # A wave of a block with a smaller amplitude than this is only rounding.
EXAMINED = 1024  # Detail is measured in a central square with at most this side.
SMOOTH = 0.5  # Waves with a smaller variance than this, in squared levels, are no detail.
SHARPER = 1.1  # Resampling weakens the finest waves, so the original's are this much stronger.
FINER = 0.2  # Beyond those waves, an enlargement's fall to less than this share of their power.


class File(NamedTuple):
    picture: Image.Image  # The part that both files show, in RGB.
    traits: Traits
    turn: Turn = None  # The picture was turned like this to match the other.


def _distance(a: Image.Image, b: Image.Image) -> float:
    return float(np.mean(ImageStat.Stat(ImageChops.difference(a, b)).mean))


def _remake_error(file: File, source: File) -> float:
    """Resizes and compresses `source` as `file` was. Returns the share of their difference left.

    If next to none is left, `file` was made from `source`, or at least adds nothing to it.
    """
    back, errors = UNDOING.get(file.turn, file.turn), []
    target, start = turned(file.picture, back), turned(source.picture, back)
    for method in FILTERS if target.size != start.size else FILTERS[:1]:
        remake = resized = start.resize(target.size, method)
        if file.traits.jpeg_settings:
            resized.save(saved := io.BytesIO(), "jpeg", **file.traits.jpeg_settings)
            remake = Image.open(saved)
        errors.append(_distance(target, remake) / (_distance(target, resized) + 1e-6))
    return min(errors)


def _spectrum(picture: Image.Image, shares: np.ndarray) -> np.ndarray:
    """Returns the power [H, W] of the waves in the central `shares` of a picture's two sides."""
    corners = np.rint(np.concatenate([1 - shares, 1 + shares]) * np.tile(picture.size, 2) / 2)
    grey = np.asarray(picture.crop(tuple(corners)).convert("L"), np.float32)
    return fft.dctn(grey, norm="ortho") ** 2 / grey.size


def _more_detailed(large: File, small: File) -> File | None:
    """Tells a reduction from an enlargement. Returns the original of the two, or None."""
    shares = np.minimum(1, EXAMINED / np.array(small.picture.size))
    of_large, of_small = _spectrum(large.picture, shares), _spectrum(small.picture, shares)

    def band(spectrum: np.ndarray, low: float, high: float) -> np.ndarray:
        """Selects waves by their frequency, where 1 is the finest that `small` can hold."""
        y, x = np.ogrid[: spectrum.shape[0], : spectrum.shape[1]]
        frequency = np.maximum(y / of_small.shape[0], x / of_small.shape[1])
        return spectrum[(low <= frequency) & (frequency < high)]

    fine_in_large, fine_in_small = band(of_large, 0.6, 1), band(of_small, 0.6, 1)
    # Sharpening an enlargement strengthens its finest waves too, but its middle ones even more.
    middle_gain = band(of_large, 0.2, 0.5).sum() / (band(of_small, 0.2, 0.5).sum() + 1e-6)
    if fine_in_large.sum() > SHARPER * max(1, middle_gain) * fine_in_small.sum():
        return large
    if _remake_error(large, small) <= REMADE:
        return small
    finer = band(of_large, 1, 1.4)
    has_finer = finer.size and finer.mean() > FINER * fine_in_large.mean()
    return large if has_finer or fine_in_small.sum() < SMOOTH else None


def _coarseness(file: File) -> float:
    """Returns the mean amplitude of the waves that are left in a picture's blocks of 8×8.

    Compression to JPEG drops the faint ones or rounds them up, and no later saving undoes that.
    """
    picture = turned(file.picture, UNDOING.get(file.turn, file.turn))
    left, top = (max(0, side - EXAMINED) // 16 * 8 for side in picture.size)
    width, height = (min(side, EXAMINED) // 8 * 8 for side in picture.size)
    grey = picture.crop((left, top, left + width, top + height)).convert("L")
    blocks = np.asarray(grey, np.float32).reshape(height // 8, 8, width // 8, 8)
    waves = np.abs(fft.dctn(blocks, axes=(1, 3), norm="ortho"))
    waves[:, 0, :, 0] = 0  # These are the blocks' mean levels.
    return float(waves[waves > FAINTEST].sum() / max(1, (waves > FAINTEST).sum()))


def _more_faithful(a: File, b: File) -> File | None:
    """Returns the file that is less compressed, unless it may have been made from the other."""
    high, low = (a, b) if a.traits.fidelity >= b.traits.fidelity else (b, a)
    if not _distance(a.picture, b.picture):  # A lossless file of a JPEG's pixels came after it.
        return low if high.traits.is_lossless and not low.traits.is_lossless else high
    if (
        low.traits.jpeg_settings
        and min(a.picture.size) >= 8
        and (high.traits.jpeg_settings or high.traits.is_lossless)
    ):
        # Any close copy gives a JPEG back, so the question is which remake is the better.
        of_high, of_low = _remake_error(high, low), _remake_error(low, high)
        if min(of_high, of_low) <= REMADE:
            return low if of_high <= of_low else high
        if _coarseness(high) >= _coarseness(low):
            return None
    # A small palette may be a drawing's own, or may be all that is left of a photograph.
    return None if high.traits.has_palette and not low.traits.has_palette else high


def better_of(whole: File, part: File, is_cropped: bool) -> File | None:
    """Returns the file that holds all that the other does, or None."""
    if len({whole.traits.taken, part.traits.taken} - {""}) > 1:
        return None
    winners: list[File | None] = [whole] * is_cropped
    for trait in ("taken", "has_place", "has_profile", "has_all_colours"):
        having = [file for file in (whole, part) if getattr(file.traits, trait)]
        winners += having * (len(having) == 1)
    excess = np.subtract(whole.picture.size, part.picture.size)
    if np.abs(excess).max() > is_cropped:  # The region of a crop is known to within a pixel.
        if excess.min() < 0 < excess.max():
            return None
        winners.append(_more_detailed(*((whole, part) if excess.max() > 0 else (part, whole))))
    if not winners:
        return _more_faithful(whole, part)
    return winners[0] if all(each is winners[0] for each in winners) else None
