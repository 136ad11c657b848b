"""Finds every picture of an input that cannot be read, so that one message can name them all."""

import collections
import dataclasses

from common.config import Config
from common.data.readers.pictures import BadPicture
from common.data.stored import Input
from common.errors import ConfigError, UserError


def checked(contents: Input, config: Config) -> Input:
    """Sifts the pictures first only if a header was bad, or if bad files are to be skipped."""
    return (
        sift(contents, config)
        if contents.bad or (config.skip_bad_files and contents.pictures)
        else contents
    )


def sift(contents: Input, config: Config) -> Input:
    """Decodes each picture. Refuses the bad ones, or with `skip_bad_files` leaves them out."""
    good, bad = [], list(contents.bad)
    for part in contents.parts:
        try:
            next(part.blocks(1))
            good.append(part)
        except BadPicture as error:
            bad.append(error.args)
    if not bad:
        return contents
    causes = collections.defaultdict(list)
    for path, cause in sorted(bad):
        causes[cause].append(path)
    named = "; ".join(f"{', '.join(paths)}: {cause}" for cause, paths in causes.items())
    if not good:
        raise UserError(f"cannot read {named}")
    if contents.listed:  # Leaving one out would part the rows from the list.
        raise UserError(f"cannot read {named}. Take what cannot be read out of the list")
    count = f"{len(bad):,} of {len(bad) + len(good):,} files"
    if not config.skip_bad_files:
        raise ConfigError("skip_bad_files", f"would skip the {count} that cannot be read: {named}")
    contents.warnings.append(f"Skipped {count}: {named}")
    return dataclasses.replace(contents, parts=good, bad=[])
