"""Times the routings, `ConvCaps` and a whole CapsNet step, each beside outside code."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from common.layers import ConvCaps, DigitCaps, dynamic_routing, margin_loss
from experiments import run
from experiments.benchmark import sides, timing
from experiments.benchmark.output import Row, faster
from experiments.benchmark.timing import Builders, keras_ways

SHAPES = ((128, 8, 10, 16), (1152, 8, 10, 16))
GRIDS = ((32, 7, 7, 8, 8), (32, 14, 14, 8, 8), (32, 28, 28, 8, 8))
CAPSNET_ROUNDS = 5


def _layer(kind: type, sizes: tuple, routing: Any, inputs: tuple) -> Callable:
    return sides.both_ways(kind(*sizes, routing=routing), inputs, xla=True)


def against(title: str, ours: Builders, others: dict[str, Builders], rounds: int) -> list[Row]:
    """Times ours and the others in turn, and returns a row for each of the others."""
    times = timing.fastest({"": ours} | others, rounds)
    return [faster(title, times[""], name, times[name]) for name in others]


def _peers(options: Any, case: str, shape: tuple) -> dict[str, Builders]:
    function = run.imported(options.peers, "peers")
    return function(case, shape, options.threads) if function else {}


def rows(options: Any) -> list[Row]:
    """Times the layers. Ours are compiled with XLA, as they are in any long training."""
    result = []
    for routing in ("em", "variational", "attention"):
        for shape in SHAPES:
            build = partial(_layer, DigitCaps, shape[2:], inputs=(sides.BATCH, *shape[:2]))
            others = _peers(options, routing, (sides.BATCH, *shape))
            others = others or {"dynamic routing": {"XLA": partial(build, None)}}
            title = "DigitCaps {}×{} → {}×{}, ".format(*shape) + routing
            result += against(title, {"XLA": partial(build, routing)}, others, options.rounds)

    def on_grid(grid: tuple, routing: Any = None) -> Builders:
        return {"XLA": partial(_layer, ConvCaps, grid[3:], routing, grid)}

    def title_of(grid: tuple) -> str:
        return f"ConvCaps 8×8 → 8×8 on a grid of {grid[1]}×{grid[2]}"

    for grid in GRIDS[:2]:
        others = _peers(options, "convolutional", grid)
        others = others or {"a textbook einsum layer": on_grid(grid, dynamic_routing)}
        result += against(title_of(grid), on_grid(grid), others, options.rounds)
    times = timing.fastest({title_of(grid): on_grid(grid) for grid in GRIDS}, options.rounds)
    for smaller, larger in itertools.pairwise(times):
        result.append(Row(larger, times[larger], "a quarter of the pixels", times[smaller]))
    return result


def _capsnet_step(xla: bool) -> Callable:
    networks: Any = run.imported("examples.capsnet:networks", "only")  # It needs a checkout.
    trainer, random = networks()[1], np.random.default_rng(0)
    trainer.compile("adam", [margin_loss, "mse"], loss_weights=[1, 0.392], jit_compile=xla)
    images = random.random((sides.BATCH, 28, 28, 1), np.float32)
    labels = random.integers(10, size=sides.BATCH, dtype=np.int32)
    return partial(trainer.train_on_batch, [images, labels], [labels, images.reshape(-1, 784)])


def capsnet(options: Any) -> list[Row]:
    """Times a training step of Sabour's CapsNet with its decoder, as examples/capsnet.py has it."""
    ways = keras_ways(_capsnet_step)
    others = _peers(options, "capsnet", (sides.BATCH,)) or {"no XLA": {"graph": ways["graph"]}}
    rounds = min(options.rounds, CAPSNET_ROUNDS)
    return against("A step of Sabour's CapsNet", {"XLA": ways["XLA"]}, others, rounds)
