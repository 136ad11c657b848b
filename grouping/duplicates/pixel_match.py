"""Decides from their pixels whether one picture is a copy of another.

People delete files by this answer, so two pages that differ in one figure must not pass. The
pictures are aligned, and then no small patch of them may differ by more than resampling and
compression explain.
"""

import numpy as np
from PIL import Image
from scipy import ndimage

Box = np.ndarray  # Left, top, right and bottom, as shares of a picture's width and height.
Turn = Image.Transpose | None

WHOLE = np.array([0.0, 0.0, 1.0, 1.0])
# The ways to turn or mirror a picture, and what each makes of a copy.
TURNS: dict[Turn, str] = {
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
PEAK_FLOOR, PEAK_FACTOR = 5.0, 7.0  # Its worst patch stays below the floor + the factor × that.
MOST_PEAK = 36.0
WINDOW = 16  # Colours are compared as their means over squares of this many pixels a side.
# Two such means differ by no more than the floor + the factor × the noise about them.
SHIFT_FLOOR, SHIFT_FACTOR = 3.5, 0.75
# A spot's hue differs by no more than the floor + the factor × the variety of hues around it.
HUE_FLOOR, HUE_FACTOR = 14.0, 3.0
SEAM = 2.0  # Across the edge of a crop, the steps between lines change by less than this factor.
PLAIN = 2.0  # If half of a line lies within this many levels, it may be a margin and not the scene.


def turned(picture: Image.Image, turn: Turn) -> Image.Image:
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


def _blurred_grey(picture: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(picture.mean(axis=2), 1.0)


def _local_means(values: np.ndarray) -> np.ndarray:
    return ndimage.uniform_filter(values, (WINDOW, WINDOW, 1))


def _palette_errors(picture: np.ndarray) -> tuple[float, float]:
    """Returns the most by which 256 colours would change a patch's grey, and its mean colour."""
    reduced = Image.fromarray(picture.astype(np.uint8)).quantize().convert("RGB")
    errors = picture - np.asarray(reduced)
    return np.abs(_blurred_grey(errors)).max(), np.abs(_local_means(errors)).max()


def _hues_agree(a: np.ndarray, b: np.ndarray, slack: float) -> bool:
    """Finds a small mark in colour. Compression smears hues, but only where both have them."""
    hues = [
        ndimage.gaussian_filter(x - x.mean(axis=2, keepdims=True), (1.5, 1.5, 0)) for x in (a, b)
    ]
    variety = np.minimum(*(_local_means(np.abs(x - _local_means(x))).max(axis=2) for x in hues))
    most = HUE_FLOOR + HUE_FACTOR * variety + slack
    return bool((np.abs(hues[0] - hues[1]).max(axis=2) <= most).all())


def _agree(a: np.ndarray, b: np.ndarray, palette: bool) -> bool:
    """Tells whether two aligned RGB pictures [H, W, 3] differ by nothing but noise."""
    more_peak, more_shift = max(map(_palette_errors, (a, b))) if palette else (0, 0)
    grey = _blurred_grey(a)
    differences, steepness = np.abs(grey - _blurred_grey(b)), np.hypot(*np.gradient(grey))
    typical = np.median(differences[steepness >= 0.25 * np.quantile(steepness, 0.999)])
    if typical > MOST_TYPICAL:
        return False
    if differences.max() > min(PEAK_FLOOR + PEAK_FACTOR * typical + more_peak, MOST_PEAK):
        return False
    # Noise averages out over a window, but another colour or exposure does not.
    shifts = _local_means(a - b)
    noise = _local_means(np.abs(a - b - shifts))
    if (np.abs(shifts) > SHIFT_FLOOR + SHIFT_FACTOR * noise + more_shift).any():
        return False
    return _hues_agree(a, b, more_shift)


def _continues(grey: Image.Image, region: Box) -> bool:
    """Tells whether the scene goes on across each edge of a region that lies inside the picture.

    A crop cuts through its scene. Otherwise the region may be an original, around which somebody
    has put a banner, a frame or a screen.
    """
    pixels = np.asarray(grey, np.float32)
    left, top, right, bottom = np.rint(region * np.tile(grey.size, 2)).astype(int)
    rows, columns = pixels[:, left:right], pixels[top:bottom].T
    for lines, start in (
        (rows, top),
        (rows[::-1], grey.height - bottom),
        (columns, left),
        (columns[::-1], grey.width - right),
    ):
        if start > 1:  # One line is within the error of the alignment.
            near = lines[max(0, start - 8) : start + 8]
            steps = np.abs(np.diff(near, axis=0)).mean(axis=1)
            outside, inside = steps[: max(1, min(start, 8) - 2)], steps[-6:]
            is_seam = steps.max() > SEAM * np.sort(np.append(outside, inside))[-2] + 1
            is_blurred = SEAM * np.median(outside) + 1 < np.median(inside)
            is_plain = np.ptp(np.quantile(near[0], (0.25, 0.75))) < PLAIN
            if is_seam or is_blurred or is_plain:
                return False
    return True


def region_of_copy(whole: Image.Image, part: Image.Image, box: Box, palette: bool) -> Box | None:
    """Returns the region of RGB `whole` that `part` is a copy of, searching near `box`, or None.

    `palette` says that one of the two was reduced to 256 colours.
    """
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
        views = _view(whole, region, compared), _view(part, WHOLE, compared)
        if _agree(*views, palette):
            return region if _continues(greys[0], region) else None
    return None
