"""Runs a command in a process forked from one that has imported TensorFlow, to save that time."""

import contextlib
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

multiprocessing.set_forkserver_preload(["experiments.runner.preload"])


def _main(module, flags, cwd, outputs):
    os.chdir(cwd)
    for stream, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), stream)
    sys.argv[1:] = map(str, flags)
    runpy.run_module(module, run_name="__main__")


def forked(module, *flags, cwd="."):
    """Like `python -m module flags`."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = multiprocessing.get_context("forkserver").Process(
            target=_main, args=(module, flags, Path(cwd).absolute(), outputs)
        )
        process.start()
        stack.callback(process.kill)
        process.join()
        texts = [path.read_text(encoding="utf-8") for path in outputs]
        return subprocess.CompletedProcess(module, process.exitcode, *texts)
