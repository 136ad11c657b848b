"""What the pool's server imports once before it forks each job, which saves seconds a run.

It computes nothing, so each job still sets its own threads and GPU.
"""

import gc
import importlib

from common import devices

devices.tensorflow()
for module in ("bcaps.task", "common.training", "cvl.presets"):
    importlib.import_module(module)
gc.freeze()  # The collector would otherwise walk, and so copy, all of this in every job.
