"""A user's own grid of runs."""

import dataclasses
import hashlib
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from absl import flags

from common.config import Config, item_type, literal
from common.errors import ConfigError

MOST_RUNS = 10_000


def shown(value: Any, separator: str = ":") -> str:
    """Writes a value as `--vary` takes it."""
    if isinstance(value, tuple):
        return separator.join(map(shown, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _parse(field: dataclasses.Field | None, text: str) -> Any:
    """Parses a value of a config's field, or else of an option of `model_fn`."""
    if field is None:
        return tuple(map(literal, text.split(":"))) if ":" in text else literal(text)
    kind, many = item_type(field)
    parse: Any = flags.BooleanParser().parse if kind is bool else kind
    try:
        return tuple(map(parse, text.split(":"))) if many else parse(text)
    except ValueError:
        raise ConfigError("vary", f"{field.name} takes no value {text!r}") from None


def _folder_name(values: Mapping[str, Any]) -> str:
    """Returns a readable name if that is safe on any file system, and else adds a hash."""
    name = "-".join(f"{field}_{shown(value)}" for field, value in values.items()) or "base"
    safe = re.sub(r"[^a-z0-9_.+-]", "_", name.replace(":", "+"))[:100]
    return safe if safe == name.replace(":", "+") else f"{safe}-{_hash(name)}"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:8]


class Cell(NamedTuple):
    """One combination of values, and its runs by name."""

    values: dict[str, Any]
    configs: dict[str, Config]


@dataclasses.dataclass(frozen=True)
class Grid:
    model: str
    fields: tuple[str, ...]
    cells: tuple[Cell, ...]
    settings: Mapping[str, Any]

    @classmethod
    def of(
        cls, kind: type[Config], vary: Sequence[str], seeds: int, settings: Mapping[str, Any]
    ) -> Self:
        known = {field.name: field for field in kind.fields()}
        axes: dict[str, list] = {}
        fixed = settings.get("model_option", ())
        for name, _, values in (each.partition("=") for each in vary):
            if not values or not (name in known or "model_fn" in settings):
                raise ConfigError("vary", f"must be FIELD=A,B for a field of {kind.model}: {name}")
            if name in (*axes, *settings, *(text.partition("=")[0] for text in fixed), "seed"):
                setter = "--seeds" if name == "seed" else "another flag"
                raise ConfigError("vary", f"cannot take {name}, which {setter} sets")
            axes[name] = [_parse(known.get(name), value.strip()) for value in values.split(",")]
        if seeds * math.prod(map(len, axes.values())) > MOST_RUNS:
            raise ConfigError("vary", f"and --seeds make over {MOST_RUNS:,} runs, the limit")

        first, cells = settings.get("seed", 0), []
        defaults = {"tsne_images": 0} if "tsne_images" in known else {}  # It costs a minute a run.
        for combination in itertools.product(*axes.values()):
            chosen = dict(zip(axes, combination, strict=True))
            fields = {name: value for name, value in chosen.items() if name in known}
            if options := [f"{k}={v!r}" for k, v in chosen.items() if k not in known]:
                fields["model_option"] = (*fixed, *options)
            configs = {
                f"{_folder_name(dict(sorted(chosen.items())))}-seed{seed}": kind(
                    **{**defaults, **settings, **fields, "seed": seed}
                )
                for seed in range(first, first + seeds)
            }
            cells.append(Cell(chosen, configs))
        grid = cls(kind.model, tuple(axes), tuple(cells), settings)
        if len(set(grid.configs().values())) < seeds * len(cells):
            raise ConfigError("vary", "lists two values that are the same")
        return grid

    def configs(self) -> dict[str, Config]:
        return {name: config for cell in self.cells for name, config in cell.configs.items()}
