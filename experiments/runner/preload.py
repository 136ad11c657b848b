"""What the pool's server imports once before it forks each job, which saves seconds a run.

It computes nothing, so each job still sets its own threads and GPU.
"""

import contextlib
import gc

from common import backend
from common.backend import devices
from common.errors import UserError

devices.quiet()  # As in any command: TensorFlow reads it on import, and oneDNN rounds differently.
with contextlib.suppress(UserError):  # A job meets it again, and can report it.
    backend.current()
    import bcaps.methods  # noqa: F401
    import common.training.run  # noqa: F401
    import cvl.methods  # noqa: F401
gc.freeze()  # The collector would otherwise walk, and so copy, all of this in every job.
