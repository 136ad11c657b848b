"""How much memory this process and its children may still take."""

import contextlib
from pathlib import Path

import psutil

# By the controllers that /proc/self/cgroup lists: where they are, and the file of the limit.
LIMITS = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}


def available(root: Path = Path("/")) -> int:
    """Returns the free bytes. psutil alone would miss the limit of a container or a SLURM job."""
    limits, listing = [psutil.virtual_memory().available], root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in LIMITS:
            mount, name = LIMITS[controllers]
            for folder in (inner := Path(group.lstrip("/")), *inner.parents):
                with contextlib.suppress(OSError, ValueError):  # It is absent, or says "max".
                    limits.append(int((root / "sys/fs/cgroup" / mount / folder / name).read_text()))
    return min(limits)
