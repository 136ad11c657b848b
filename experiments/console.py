"""What every command does alike: flags in, progress on stderr, and one line for a user's error."""

import atexit
import gc
import io
import logging
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from absl import flags as absl_flags

from common.backend import devices
from common.config import Settings
from common.errors import ConfigError, UserError
from experiments import flags

HELP = {"-h", "-help", "--help", "--helpfull", "--helpshort"}


def log_to_stderr() -> None:
    """Shows our own progress, and only the errors of other libraries."""
    logging.basicConfig(level=logging.ERROR, format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    for package in ("bcaps", "common", "cvl", "experiments", "grouping"):
        logging.getLogger(package).setLevel(logging.INFO)


def describe(error: Exception) -> str:
    """Words an error in the command line's terms."""
    return f"--{error}" if isinstance(error, ConfigError) else str(error)


def _parse(
    description: str, kinds: Sequence[type[Settings]], positional: str | None
) -> absl_flags.FlagValues:
    values = absl_flags.FlagValues()
    flags.define(values, *kinds)
    if HELP.intersection(sys.argv[1:]):
        print(f"{description.strip()}\n\nFlags:{values.module_help(flags).partition(':')[2]}")
        sys.exit(0)
    stray = values(sys.argv)[1:]
    if stray and positional and not values[positional].present:
        values[positional].parse(stray.pop(0))
    if stray:
        raise UserError(f"unexpected argument {stray[0]!r}: write each flag as --name=value")
    return values


def command(
    description: str | None,
    kinds: Sequence[type[Settings]],
    body: Callable[[absl_flags.FlagValues], object],
    positional: str | None = None,
) -> NoReturn:
    """Runs `body` on the flags that the fields of `kinds` define, and exits.

    The flag that `positional` names may be given as a bare argument.
    """
    devices.quiet()
    # TensorFlow's import makes a million objects that live on. At its usual pace, Python's
    # collector spends over a second on walking them, and again at the exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack α, or a file's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    log_to_stderr()
    try:
        body(_parse(description or "", kinds, positional))
    except (UserError, absl_flags.Error, OSError) as error:
        sys.exit(f"error: {describe(error)}")
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes where this one stopped.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    sys.exit(0)
