"""PyTorch's side of a comparison. It is imported only when asked for, and is no dependency."""

import importlib
from collections.abc import Callable
from typing import Any

from experiments import run
from experiments.benchmark.sides import BATCH


def torch_layer(name: str, shape: tuple[int, ...], compiled: bool, threads: int) -> Callable:
    """Does what `sides.layer` does, for the module that `name` builds."""
    make: Any = run.imported(name, "torch_baseline")
    torch: Any = importlib.import_module("torch")
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    layer = make(*shape, 3)
    forward = torch.compile(layer, dynamic=False) if compiled else layer
    inputs = (0.3 * torch.randn(BATCH, *shape[:2])).requires_grad_()
    cotangent = torch.randn(BATCH, *shape[2:])
    return lambda: torch.autograd.grad(forward(inputs), [inputs, *layer.parameters()], cotangent)
