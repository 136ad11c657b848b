"""Brings a cache of embeddings that an earlier release wrote up to date."""

import contextlib
import sqlite3
from collections.abc import Mapping

from common.data.readers import pictures, profiles

VERSION = 4  # The format that last changed the cache. Formats 2 and 3 left its version at 0.


def migrate(database: sqlite3.Connection) -> None:
    """Keeps the vectors, and drops the comparisons, whose rules have changed.

    A cache of format 2 also loses its paths, and its palettes. The signature that replaces a
    palette is computed from the thumbnail when it is first needed.
    """
    if database.execute("PRAGMA user_version").fetchone()[0] >= VERSION:
        return
    is_format_2 = "palette" in (row[1] for row in database.execute("PRAGMA table_info(vectors)"))
    from_format_2 = """
        DROP TABLE IF EXISTS files;
        ALTER TABLE vectors RENAME COLUMN palette TO signature;
        UPDATE vectors SET signature = NULL;
    """
    omitted = "colour_profiles" if is_format_2 else "profiles_named_srgb"
    database.executescript(f"""
        BEGIN;
        {from_format_2 * is_format_2}
        DELETE FROM comparisons;
        REPLACE INTO unchecked SELECT digest, '{omitted}' FROM vectors;
        PRAGMA user_version = {VERSION};
        COMMIT;
        VACUUM;
    """)


def drop_wrong_colours(database: sqlite3.Connection, digests: Mapping[str, str]) -> None:
    """Drops the vectors of the files whose colour profile an earlier release failed to apply.

    A cache holds no path, so each vector waits in `unchecked` until `digests` names its file.
    """
    unchecked = dict(database.execute("SELECT digest, omitted FROM unchecked"))
    for path, digest in digests.items():
        if omitted := unchecked.pop(digest, None):
            with contextlib.suppress(pictures.BadPicture):
                with pictures.opened(path) as image:
                    mode = pictures.mode_of(image)
                    today, then = (profiles.transform_of(image, mode, x) for x in ((), [omitted]))
                if today and not then:
                    database.execute("DELETE FROM vectors WHERE digest=?", (digest,))
                database.execute("DELETE FROM unchecked WHERE digest=?", (digest,))
