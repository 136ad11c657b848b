"""Settings as absl flags: one flag for each dataclass field."""

import dataclasses
from typing import Any

from absl import flags

from common.config import POSITIVE, Rule, Settings, item_type, option
from common.errors import ConfigError

DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    float: flags.DEFINE_float,
    int: flags.DEFINE_integer,
    str: flags.DEFINE_string,
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Placement(Settings):
    """Where the runs of a study or a sweep go."""

    jobs: int | None = option(
        None,
        "Runs at a time. Unset: one for each core as memory allows, and four at most for each GPU.",
        POSITIVE,
    )
    scheduler: str | None = option(
        None, "Send the runs to this Dask scheduler.", Rule(bool, "an address")
    )


def _described(model: str, field: dataclasses.Field) -> str:
    default = "" if field.default is None else f" Unset: {field.default}."
    return f"For {model}: {field.metadata['help']}{default}"


def define(values: flags.FlagValues, *kinds: type[Settings]) -> None:
    """Adds the fields of `kinds`. A field that two of them share becomes one flag."""
    shared: dict[str, dict[str, dataclasses.Field]] = {}
    for each in kinds:
        for field in each.fields():
            shared.setdefault(field.name, {})[getattr(each, "model", "")] = field
    for owners in shared.values():
        field, *others = owners.values()
        kind, many = item_type(field)
        description, rule, default = field.metadata["help"], field.metadata["rule"], field.default
        if any((f.metadata["help"], f.default) != (description, default) for f in others):
            description, default = " ".join(map(_described, owners, owners.values())), None
        if rule:
            description += f" [{'each ' if many else ''}{rule.text}]"
        if field.metadata["repeated"]:
            flags.DEFINE_multi_string(field.name, None, description, values)
        elif many:
            listed: Any = default and ",".join(map(str, default))  # type: ignore[arg-type]
            flags.DEFINE_list(field.name, listed, description, values)
        else:
            DEFINERS[kind](field.name, default, description, flag_values=values)


def given(values: flags.FlagValues, *kinds: type[Settings]) -> dict[str, Any]:
    """Returns the fields of `kinds` that the command line set."""
    settings = {}
    for field in (field for kind in kinds for field in kind.fields()):
        flag: Any = values[field.name]
        kind, many = item_type(field)
        if flag.present:
            try:
                settings[field.name] = tuple(map(kind, flag.value)) if many else flag.value
            except ValueError:
                problem = f"must list values of type {kind.__name__}, not {','.join(flag.value)!r}"
                raise ConfigError(field.name, problem) from None
    return settings


def read(values: flags.FlagValues, kind: type[Settings]) -> Any:
    """Returns the settings that the command line gives."""
    return kind(**given(values, kind))
