"""Times our layers and training steps against plainer ones. Run it on an idle machine.

python -m experiments.benchmark --data_dir=DIR --baseline=my_module:MyCapsuleLayer
"""

import dataclasses
import datetime
import logging
from pathlib import Path
from typing import Any

import joblib

from common.config import POSITIVE, Rule, Settings, one_of, option
from common.errors import ConfigError
from experiments import console, flags

log = logging.getLogger(__name__)

LAYER_GROUPS = ("layers", "routings", "fit", "stock")
GROUPS = (*LAYER_GROUPS, "cvl", "bcaps", "start", "svm", "commands", "vectors", "estimators")
# These need a checkout, the backbone's weights, PyTorch or a folder.
ON_REQUEST = ("capsnet", "backbone", "photos", "decoding", "library")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(Settings):
    out: str = option("runs/benchmark", "The folder for the results.", Rule(bool, "a path"))
    only: tuple[str, ...] = option(
        GROUPS, "The groups to time. The folder keeps its others.", one_of(*GROUPS, *ON_REQUEST)
    )
    baseline: str | None = option(
        None,
        "An outside Keras layer to time, built as Class(num_capsules, capsule_dim, routings).",
        Rule(lambda name: all(name.partition(":")), "written as module:Class"),
    )
    torch_baseline: tuple[str, ...] | None = option(
        None,
        "PyTorch layers to time, each built as Class(children, child_dim, parents, dim, routings).",
        Rule(lambda name: all(name.partition(":")), "written as module:Class"),
    )
    peers: str | None = option(
        None,
        "A function that builds outside code for the groups routings and capsnet. "
        "docs/performance.md describes it.",
        Rule(lambda name: all(name.partition(":")), "written as module:function"),
    )
    dataset: str = option("mnist", "The images for the steps, the SVM and the commands.")
    data_dir: str | None = option(None, "As for training.")
    photos: str | None = option(None, "The folder of photographs for that group.")
    large_photos: str | None = option(None, "A folder of large picture files, for decoding.")
    threads: int | None = option(None, "CPU threads for each side. Unset: all.", POSITIVE)
    rounds: int = option(15, "Timings of each side, taken in turn.", POSITIVE)


def _benchmark(values: Any) -> None:
    options = flags.read(values, Options)
    for group, flag in {"photos": "photos", "decoding": "large_photos"}.items():
        if group in options.only and not getattr(options, flag):
            raise ConfigError(flag, f"must name a folder for the group {group}")
    from common import backend, data, files
    from common.backend import devices
    from common.config import Config
    from common.runs import provenance
    from common.views import plots

    threads = options.threads or joblib.cpu_count()
    devices.configure(threads)
    if set(options.only) - {*LAYER_GROUPS, "vectors", "estimators", *ON_REQUEST}:
        data.load(Config(dataset=options.dataset), options.data_dir)  # Bad data stops it here.
    backend.require_tensorflow("the benchmark")
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    from experiments import run
    from experiments.benchmark import comparisons, output

    run.imported(options.baseline, "baseline")
    for name in options.torch_baseline or ():
        run.imported(name, "torch_baseline")
    out = Path(options.out).expanduser()
    out.mkdir(parents=True, exist_ok=True)
    options, path = dataclasses.replace(options, threads=threads), out / "benchmark.json"
    groups = files.read_json(path).get("groups", {}) if path.exists() else {}
    setting = {
        "date": datetime.date.today().isoformat(),
        **provenance.source(),
        "versions": provenance.versions(),
        "hardware": provenance.hardware(),
        "device": devices.name(),
        **{name: getattr(options, name) for name in ("threads", "rounds", "dataset")},
    }
    for group in options.only:
        log.info("Timing: %s", group)
        rows = getattr(comparisons, group)(options)
        groups[group] = setting | {"rows": [row.to_dict() for row in rows]}
        files.write_json(path, {"groups": groups})
        print(f"{output.table(rows)}\n", flush=True)
    rows = [output.Row.from_dict(row) for each in groups.values() for row in each["rows"]]
    files.write_bytes(out / "benchmark.png", plots.to_png(output.plot(rows)))
    print(out)


def main() -> None:
    console.command(__doc__, [Options], _benchmark)
