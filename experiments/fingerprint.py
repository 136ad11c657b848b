"""Declares that the tuned forms agree with the equations as they now stand.

Run it after you have made the same change in an equation and in its tuned form. `make test` then
checks that the two do agree. To cover another function, first add its name to fingerprints.json.

python -m experiments.fingerprint
"""

import importlib.resources
import json
import pkgutil
from pathlib import Path
from typing import Any

from common import tuning
from experiments import console


def current(package: str) -> dict[str, str | None]:
    """Returns today's fingerprint of everything that the package's table names."""
    names = sorted(tuning.recorded(package))
    return {name: tuning.fingerprint(pkgutil.resolve_name(name)) for name in names}


def _write(_: Any) -> None:
    for package in tuning.PACKAGES:
        path = Path(str(importlib.resources.files(package) / tuning.TABLE))
        fingerprints = current(package)
        path.write_text(json.dumps(fingerprints, indent=2) + "\n", encoding="utf-8")
        for name, value in fingerprints.items():
            if value != tuning.recorded(package)[name]:
                print(f"Recorded {name}")


def main() -> None:
    console.command(__doc__, [], _write)


if __name__ == "__main__":
    main()
