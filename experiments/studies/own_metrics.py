"""Scores the finished runs of a sweep with a user's own function.

Nothing of it is stored with a run. So the function can be added to a finished sweep, or changed,
and the table always shows what it gives now.
"""

import math
import numbers
from collections.abc import Mapping
from typing import Any

from common.config import Config, Execution
from common.data.images import to_unit
from common.errors import ConfigError
from experiments import console, predict, run
from experiments.studies.folder import RunsFolder


def _checked(name: str, result: Any) -> dict[str, float]:
    scores = result if isinstance(result, Mapping) else {name.rpartition(":")[2]: result}
    for key, value in scores.items():
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            problem = f"must return a finite number or a dict of them, and {key} is {value!r}"
            raise ConfigError("metric", problem)
    return {str(key): float(value) for key, value in scores.items()}


def check(name: str) -> None:
    """Refuses a function that cannot be imported."""
    if not callable(run.imported(name, "metric")):
        raise ConfigError("metric", f"must name a function, and {name} is not one")


def of_runs(
    name: str, configs: Mapping[str, Config], folder: RunsFolder, execution: Execution
) -> dict[str, dict[str, float]]:
    """Returns the function's scores for each finished run. Call it in a process of its own."""
    console.log_to_stderr()
    function: Any = run.imported(name, "metric")
    scores = {}
    for run_name, config in configs.items():
        if (target := folder.run(run_name)).finished:
            config = target.check(config)
            test = run.dataset_of(config, execution).test
            estimator = predict.estimator_at(target.model, getattr(config, "model_fn", None))
            scores[run_name] = _checked(
                name, function(estimator, to_unit(test.pixels), test.labels)
            )
    return scores
