"""What a run may hold, so that it stays within 4 GB. All of it is known from headers."""

import math

from common.config import Config
from common.data.layout import in_words
from common.errors import UserError

MOST_IMAGES = 2_000_000
MOST_PIXELS = 80_000_000  # In one stored image, before it is resized.
MOST_VALUES = 800_000_000  # Images × height × width × channels, after resizing.
MOST_PARAMETERS = 20_000_000
MOST_BATCH_VALUES = 80_000_000  # In the layers' outputs for one batch.
MOST_SCORED = 48_000_000  # Values in the images that are scored. Scoring holds them as floats.
MOST_FEATURES = 150_000_000  # Values in a file of embeddings.
LIFT = "--nolimits lifts the limits"


def _excess(config: Config, count: int, shape: tuple[int, ...]) -> str | None:
    parameters, batch_values = config.footprint(shape)
    amounts = {
        "pixel values": (count * math.prod(shape), MOST_VALUES),
        "parameters": (parameters, MOST_PARAMETERS),
        "values a batch": (batch_values, MOST_BATCH_VALUES),
    }
    for name, (amount, limit) in amounts.items():
        if amount > limit:
            return f"{amount:,} {name}, and the limit is {limit:,}"
    return None


def check_count(count: int, origin: str) -> None:
    if count > MOST_IMAGES:
        raise UserError(f"{origin} holds over {MOST_IMAGES:,} images, which is the limit")


def check_picture(shape: tuple[int, ...], origin: str) -> None:
    if shape[0] * shape[1] > MOST_PIXELS:
        raise UserError(
            f"{origin} is {in_words(shape[:2])} pixels, and the limit is {MOST_PIXELS:,}"
        )


def check_features(values: int, origin: str) -> None:
    if values > MOST_FEATURES:
        raise UserError(
            f"{origin} holds {values:,} values, and the limit is {MOST_FEATURES:,}: "
            f"keep fewer columns, such as their principal components ({LIFT})"
        )


def check_run(config: Config, count: int, shape: tuple[int, ...], resizable: bool) -> None:
    """Refuses images that, with the model that `config` builds for them, would not fit."""
    if not (excess := _excess(config, count, shape)):
        return
    sides = range(min(max(shape[:2]), 1024) // 4 * 4, 7, -4)
    side = next((s for s in sides if not _excess(config, count, (s, s, shape[2]))), None)
    remedy = f"--image_size={side} would fit" if side else "use a smaller model or batch"
    raise UserError(
        f"{config.dataset}: {count:,} images of {in_words(shape)} need {excess}: "
        f"{remedy if resizable else 'take them in parts'} ({LIFT})"
    )
