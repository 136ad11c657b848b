"""Decides from their pixels whether one picture is a copy of another.

People delete files by this answer, so two pages that differ in one figure must not pass. The
pictures are aligned, and then no small patch of them may differ by more than resampling and
compression explain.
"""

import numpy as np
from PIL import Image
from scipy import ndimage

Box = np.ndarray  # Left, top, right and bottom, as shares of a picture's width and height.

WHOLE = np.array([0.0, 0.0, 1.0, 1.0])
# The ways to turn or mirror a picture, and what each makes of a copy.
TURNS = {
    None: "",
    Image.Transpose.FLIP_LEFT_RIGHT: "mirrored",
    Image.Transpose.FLIP_TOP_BOTTOM: "mirrored",
    Image.Transpose.TRANSPOSE: "mirrored",
    Image.Transpose.TRANSVERSE: "mirrored",
    Image.Transpose.ROTATE_90: "turned",
    Image.Transpose.ROTATE_180: "turned",
    Image.Transpose.ROTATE_270: "turned",
}
LONGEST_SIDE = 2400  # Larger pictures are compared at this size, at which print is still legible.
# The next three are in levels of 255, after a blur of one pixel.
MOST_TYPICAL = 6.0  # A copy's edges differ by no more than this in the median.
PEAK_FLOOR, PEAK_FACTOR = 8.0, 7.0  # Its worst patch stays below the floor + the factor × that.
MOST_PEAK = 36.0
MOST_TINT = 24.0  # The colour of a patch, after a wider blur, differs by no more than this.


def turned(picture: Image.Image, turn: Image.Transpose | None) -> Image.Image:
    return picture if turn is None else picture.transpose(turn)


def _view(picture: Image.Image, box: Box, size: tuple[int, int]) -> np.ndarray:
    corners = tuple(box * np.tile(picture.size, 2))
    return np.asarray(picture.resize(size, Image.Resampling.BICUBIC, corners), np.float32)


def _fitted(size: np.ndarray, longest: float) -> tuple[int, int]:
    width, height = np.rint(size * min(1, longest / size.max())).clip(2).astype(int).tolist()
    return width, height


def aligned(whole: Image.Image, part: Image.Image, box: Box, size: tuple[int, int]) -> Box:
    """Moves each edge of the box until that region of grey `whole` looks most like grey `part`.

    These are Gauss-Newton steps (Lucas and Kanade, 1981) at this size. The box never leaves
    `whole`, so the next frame of a pan, which shows something new, cannot be aligned.
    """
    target = ndimage.gaussian_filter(_view(part, WHOLE, size), 0.8)
    along_y, along_x = np.gradient(target)
    x, y = (np.arange(size[0]) + 0.5) / size[0], (np.arange(size[1])[:, None] + 0.5) / size[1]
    slopes = np.stack([along_x * (1 - x), along_y * (1 - y), along_x * x, along_y * y])
    slopes = slopes.reshape(4, -1)
    solve = np.linalg.solve(slopes @ slopes.T + np.eye(4), slopes)  # [4, pixels]
    for _ in range(8):
        residual = target - ndimage.gaussian_filter(_view(whole, box, size), 0.8)
        pixels = (solve @ (residual - residual.mean()).ravel()).clip(-2, 2)
        moved = (box + pixels * np.tile((box[2:] - box[:2]) / size, 2)).clip(0, 1)
        if np.abs(pixels).max() < 0.03 or (moved[2:] - moved[:2]).min() < 0.3:
            break
        box = moved
    return box


def correlation(whole: Image.Image, part: Image.Image, box: Box) -> float:
    """Returns the correlation of grey `part` with that region of grey `whole`, at a low size."""
    a, b = (_view(*each, (16, 16)).ravel() for each in ((whole, box), (part, WHOLE)))
    a, b = a - a.mean(), b - b.mean()
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-6))


def _agree(a: np.ndarray, b: np.ndarray) -> bool:
    """Tells whether two aligned RGB pictures [H, W, 3] differ by nothing but noise."""
    grey, other = (ndimage.gaussian_filter(x.mean(axis=2), 1.0) for x in (a, b))
    differences, steepness = np.abs(grey - other), np.hypot(*np.gradient(grey))
    typical = np.median(differences[steepness >= 0.25 * np.quantile(steepness, 0.999)])
    if typical > MOST_TYPICAL:
        return False
    if differences.max() > min(PEAK_FLOOR + PEAK_FACTOR * typical, MOST_PEAK):
        return False
    tints = a - b - (a - b).mean(axis=2, keepdims=True)
    return bool(np.abs(ndimage.uniform_filter(tints, (9, 9, 1))).max() <= MOST_TINT)


def region_of_copy(whole: Image.Image, part: Image.Image, box: Box) -> Box | None:
    """Returns the region of RGB `whole` that `part` is a copy of, searching near `box`, or None."""
    greys = whole.convert("L"), part.convert("L")
    size = np.minimum(part.size, (box[2:] - box[:2]) * whole.size)
    for longest in (64, 256, 768):
        box = aligned(*greys, box, _fitted(size, longest))
        if longest >= size.max():
            break
    # The alignment is only an estimate, and most copies show exactly the whole picture.
    is_about_whole = np.abs(box - WHOLE).max() < 0.02
    for region in (WHOLE, box) if is_about_whole else (box,):
        compared = _fitted(
            np.minimum(part.size, (region[2:] - region[:2]) * whole.size), LONGEST_SIDE
        )
        if _agree(_view(whole, region, compared), _view(part, WHOLE, compared)):
            return region
    return None
