"""Times each routing beside outside layers, and `ConvCaps` on two sizes of grid."""

from functools import partial
from typing import Any

from common.layers import ConvCaps, DigitCaps, dynamic_routing
from experiments import run
from experiments.benchmark import sides, timing
from experiments.benchmark.output import Row, faster
from experiments.benchmark.timing import Measure

SHAPES = ((128, 8, 10, 16), (1152, 8, 10, 16))
GRID_BATCH = 32


def _timed(calls: dict, rounds: int) -> dict[str, Measure]:
    return {name: Measure.of(times) for name, times in timing.interleaved(calls, rounds).items()}


def rows(options: Any) -> list[Row]:
    """Times the layers. Ours are compiled with XLA, as they are in any long training."""
    peers, result = run.imported(options.routing_baseline, "routing_baseline"), []
    for routing in ("em", "variational", "attention"):
        for shape in SHAPES:
            children, child_dim, parents, dim = shape
            step = partial(sides.both_ways, shape=(sides.BATCH, children, child_dim), xla=True)
            others = peers(routing, shape, sides.BATCH) if peers else {}
            others = others or {"dynamic routing": step(DigitCaps(parents, dim))}
            times = _timed(
                {"": step(DigitCaps(parents, dim, routing=routing))} | others, options.rounds
            )
            title = "DigitCaps {}×{} → {}×{}, ".format(*shape) + routing
            result += [faster(title, times[""], name, times[name]) for name in others]

    def on_grid(side: int, routing: Any = None) -> Any:
        return sides.both_ways(
            ConvCaps(8, 8, routing=routing), (GRID_BATCH, side, side, 8, 8), True
        )

    calls = {"small": on_grid(7), "large": on_grid(14), "plain": on_grid(14, dynamic_routing)}
    times, title = _timed(calls, options.rounds), "ConvCaps 8×8 → 8×8 on a grid of 14×14"
    return [
        *result,
        faster(title, times["large"], "a textbook einsum layer", times["plain"]),
        Row(title, times["large"], "a grid of 7×7", times["small"]),
    ]
