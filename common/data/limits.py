"""What a run may hold, so that it stays within 4 GB. All of it is known from headers."""

import bisect
import math
from collections.abc import Callable

from common.data.wording import in_words
from common.errors import UserError

MOST_IMAGES = 2_000_000
MOST_PIXELS = 80_000_000  # In one stored image, before it is resized.
MOST_JPEG_PIXELS = 260_000_000  # A JPEG that is resized can be decoded at an eighth of its size.
MOST_VALUES = 800_000_000  # Images × height × width × channels, after resizing.
MOST_PARAMETERS = 20_000_000
MOST_BATCH_VALUES = 80_000_000  # In the layers' outputs for one batch.
MOST_SCORED = 48_000_000  # Values in the images that are scored. Scoring holds them as floats.
MOST_FEATURES = 150_000_000  # Values in a file of embeddings.
LIFT = "--nolimits lifts the limits"

# From an image's shape to a model's trainable parameters and the values it computes for a batch.
Footprint = Callable[[tuple[int, ...]], tuple[int, int]]


class Excess(Exception):
    """A `Footprint` raises this to name a limit of the model's own that the images pass."""


def _excess(count: int, shape: tuple[int, ...], footprint: Footprint | None) -> str | None:
    """Names the first limit that is passed. `footprint` builds a model, so it comes last."""
    if (values := count * math.prod(shape)) > MOST_VALUES:
        return f"{values:,} pixel values, and the limit is {MOST_VALUES:,}"
    try:
        parameters, values = footprint(shape) if footprint else (0, 0)
    except Excess as excess:
        return str(excess)
    if parameters > MOST_PARAMETERS:
        return f"{parameters:,} parameters, and the limit is {MOST_PARAMETERS:,}"
    if values > MOST_BATCH_VALUES:
        return f"{values:,} values a batch, and the limit is {MOST_BATCH_VALUES:,}"
    return None


def check_count(count: int, origin: str) -> None:
    if count > MOST_IMAGES:
        raise UserError(f"{origin} holds over {MOST_IMAGES:,} images, which is the limit")


def check_picture(shape: tuple[int, ...], origin: str, most: int = MOST_PIXELS) -> None:
    if shape[0] * shape[1] > most:
        raise UserError(f"{origin} is {in_words(shape[:2])} pixels, and the limit is {most:,}")


def check_run(
    origin: str, count: int, shape: tuple[int, ...], footprint: Footprint | None, resizable: bool
) -> None:
    """Refuses images that, with the model for them, would not fit."""
    if not (excess := _excess(count, shape, footprint)):
        return

    def too_large(side: int) -> bool:
        try:
            return bool(_excess(count, (side, side, shape[2]), footprint))
        except ValueError:  # The model takes no images of this size.
            return True

    sides = range(8, min(max(shape[:2]), 1024) + 1, 4)
    fit = bisect.bisect(sides, False, key=too_large)
    remedy = f"--image_size={sides[fit - 1]} would fit" if fit else "use a smaller model or batch"
    raise UserError(
        f"{origin}: {count:,} images of {in_words(shape)} need {excess}: "
        f"{remedy if resizable else 'take them in parts'} ({LIFT})"
    )
