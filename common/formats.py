"""The version that every stored file carries."""

from typing import Any

from common.errors import UserError

FORMAT = 1


def check(version: Any, what: object) -> None:
    """Refuses a stored file that this release cannot read."""
    if version != FORMAT:
        raise UserError(
            f"{what} has format {version}, and this release reads format {FORMAT}: "
            "upgrade variational-capsules"
        )
