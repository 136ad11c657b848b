"""Frozen settings. A `Config` defines a result; an `Execution` says where and how to get it."""

import ast
import dataclasses
import math
import numbers
import pkgutil
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from common.errors import ConfigError, UserError


class Rule(NamedTuple):
    """A condition on a value, or on each item of a tuple, and the words that state it."""

    holds: Callable[[Any], bool]
    text: str


POSITIVE = Rule(lambda value: value > 0, "above 0")
NON_NEGATIVE = Rule(lambda value: value >= 0, "0 or more")
FRACTION = Rule(lambda value: 0 < value <= 1, "above 0 and at most 1")


def one_of(*choices: str) -> Rule:
    return Rule(lambda value: value in choices, "one of " + ", ".join(choices))


def option(default: Any, description: str, rule: Rule | None = None, repeated: bool = False) -> Any:
    """Declares a field with its help text and its rule. A `repeated` tuple has a flag an item."""
    metadata = {"help": description, "rule": rule, "repeated": repeated}
    return dataclasses.field(default=default, metadata=metadata)


def same_option(kind: type, name: str, default: Any = dataclasses.MISSING) -> Any:
    """Declares a field as another class does, perhaps with another `default`."""
    field = next(field for field in dataclasses.fields(kind) if field.name == name)
    default = field.default if default is dataclasses.MISSING else default
    return dataclasses.field(default=default, metadata=field.metadata)


def literal(text: str) -> Any:
    """The Python value that a text spells, or else that text."""
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text


def item_type(field: dataclasses.Field) -> tuple[type, bool]:
    """Returns a field's scalar type, and whether the field is a tuple of them."""
    annotation: Any = field.type
    if isinstance(annotation, types.UnionType):
        annotation = typing.get_args(annotation)[0]
    if typing.get_origin(annotation) is tuple:
        return typing.get_args(annotation)[0], True
    return annotation, False


def _checked_item(field: dataclasses.Field, kind: type, value: Any) -> Any:
    accepted = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        raise ConfigError(field.name, f"must be of type {kind.__name__}, not {value!r}")
    value = kind(value)
    if kind is float and not math.isfinite(value):
        raise ConfigError(field.name, f"must be finite, not {value}")
    rule = field.metadata["rule"]
    if rule and not rule.holds(value):
        raise ConfigError(field.name, f"must be {rule.text}, not {value!r}")
    return value


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A frozen dataclass whose fields are checked against their types and rules."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is None and field.default is None:
                continue
            kind, many = item_type(field)
            if not many:
                self._set(field.name, _checked_item(field, kind, value))
            elif isinstance(value, numbers.Real):
                self._set(field.name, (_checked_item(field, kind, value),))
            elif isinstance(value, list | tuple) and value:
                self._set(field.name, tuple(_checked_item(field, kind, item) for item in value))
            else:
                raise ConfigError(field.name, f"must list one or more values, not {value!r}")

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON holds them."""
        fields = dataclasses.asdict(self)
        return {k: list(v) if isinstance(v, tuple) else v for k, v in fields.items()}

    @classmethod
    def fields(cls) -> list[dataclasses.Field]:
        """Those that the class can be called with."""
        return list(dataclasses.fields(cls))

    @classmethod
    def names(cls) -> set[str]:
        return {field.name for field in cls.fields()}


class _ByPreset(type):
    """Calling a config class gives the subclass that its `preset` names."""

    def __call__(cls: Any, **values: Any) -> Any:
        kind = cls.presets.get(values.get("preset"), cls)
        own = {field.name for field in dataclasses.fields(kind)}
        for name in sorted(values.keys() & cls.names() - own):
            if values.pop(name) is not None:
                owner = next(k for k, each in cls.presets.items() if hasattr(each, name))
                raise ConfigError(name, f"needs the preset {owner}")
        return type.__call__(kind, **values)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Settings, metaclass=_ByPreset):
    """Everything that defines a result. It alone decides whether two runs are the same.

    A field whose default depends on other fields, the images or the release is None until
    `resolved` fills it in. Models and runs hold resolved configs.
    """

    model: ClassVar[str]
    presets: ClassVar[dict[str, Any]] = {}
    # What unset fields were in runs of that format.
    format_1: ClassVar[dict[str, Any]] = {"reduced_decoding": False, "use_validation": False}

    dataset: str = option(
        "mnist",
        "mnist or fashion_mnist (CVL Section IV-A, B-Caps IV-C and IV-D); digits; a TFDS name; "
        "a folder of pictures; or a .npy, .npz, .mat, .csv or IDX file.",
        Rule(bool, "a name or a path"),
    )
    image_shape: tuple[int, ...] | None = option(
        None, "H,W or H,W,C or C,H,W of the image in a flat row. Unset: a grey square.", POSITIVE
    )
    image_size: tuple[int, ...] | None = option(
        None, "Resize every image to N×N or to H,W. Unset: keep the size.", POSITIVE
    )
    pixel_max: float | None = option(
        None, "The value of white. Unset: that of the pixel type, or else 1 or 255.", POSITIVE
    )
    label_column: str | None = option(
        None, "A CSV's labels: first, last, or a name in its header. Unset: found by name or size."
    )
    skip_bad_files: bool = option(
        False, "Leave out, and name, the pictures of a folder that cannot be read."
    )
    reduced_decoding: bool = option(
        None, "Decode large JPEGs at a fraction of their size if they are resized. Unset: true."
    )
    use_validation: bool = option(
        None, "Score on the validation split of input that has no test split. Unset: true."
    )
    train_size: int | None = option(
        None, "Train on this many images. Unset: all, as in Section IV of both papers.", POSITIVE
    )
    test_size: int | None = option(
        None, "Score on this many images. Unset: all, as in Section IV of both papers.", POSITIVE
    )
    seed: int = option(
        0,
        "Seeds the weights, the order of the images and every draw (Eq. 2 of both papers).",
        Rule(lambda value: 0 <= value < 2**31, "from 0 to 2147483647"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, counts in (("image_shape", (2, 3)), ("image_size", (1, 2))):
            if (sizes := getattr(self, name)) and len(sizes) not in counts:
                raise ConfigError(name, "must list {} or {} sizes".format(*counts))
        if self.image_size:
            self._set("image_size", (self.image_size[0], self.image_size[-1]))

    @classmethod
    def fields(cls) -> list[dataclasses.Field]:
        found = (f for kind in (*cls.presets.values(), cls) for f in dataclasses.fields(kind))
        return list({field.name: field for field in found}.values())

    def unset(self, image_shape: Sequence[int] | None) -> dict[str, Any]:
        """What the fields that are None become."""
        return {"reduced_decoding": True, "use_validation": True}

    def _filled(self, values: Mapping[str, Any]) -> Self:
        unset = {name: value for name, value in values.items() if getattr(self, name) is None}
        return dataclasses.replace(self, **unset)

    def resolved(self, image_shape: Sequence[int] | None = None) -> Self:
        """With unset fields filled in. Those that follow the images need their shape."""
        return self._filled(self.unset(image_shape))

    def as_of(self, version: int) -> Self:
        """With the defaults of the release that wrote this format, so that its runs go on."""
        return self._filled(self.format_1) if version == 1 else self

    def as_begun(self, stored: Mapping[str, Any]) -> Self:
        """Without the defaults that came, within a format, after the run of these stored fields."""
        return self

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Reads stored fields. A missing one takes the value that gives the old behaviour."""
        if unknown := sorted(set(values) - cls.names()):
            raise UserError(f"unknown settings {', '.join(unknown)}: is this from a newer release?")
        config = cls(**values)
        return config._filled({k: v for k, v in config.format_1.items() if k not in values})

    def paths(self) -> dict[str, str]:
        """The fields that name a user's own files, which may change, and not public data."""
        from common.data import readers

        return {"dataset": self.dataset} if readers.path_of(self.dataset) else {}

    def check_images(self, count: int) -> None:
        """Refuses a training set that is too small for these settings."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingConfig(Config):
    """The config of a model that trains by gradient descent."""

    # The "model", the "task" that trains it and its "views". They import TensorFlow, and so late.
    parts: ClassVar[dict[str, str]]

    epochs: int = option(1, "Passes over the training set.", POSITIVE)
    min_epoch_size: int = option(
        0, "Ours: an epoch repeats a small set until it has this many images.", NON_NEGATIVE
    )
    batch_size: int = option(128, "Images a step (CVL Section IV-B, B-Caps IV-C).", POSITIVE)
    learning_rate: float = option(
        1e-3, "Adam's initial learning rate (CVL Section IV-B, B-Caps IV-C).", POSITIVE
    )
    model_fn: str | None = option(
        None,
        "Builds your own model, as function(config, image_shape, **options).",
        Rule(lambda name: all(name.partition(":")), "written as module:function"),
    )
    model_option: tuple[str, ...] | None = option(
        None,
        "An option of model_fn. Give it once for each.",
        Rule(lambda text: text.partition("=")[0].isidentifier() and "=" in text, "NAME=VALUE"),
        repeated=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model_option:
            if not self.model_fn:
                raise ConfigError("model_option", "needs a model_fn")
            self._set("model_option", tuple(f"{k}={v!r}" for k, v in sorted(self.options.items())))

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `model_fn`."""
        pairs = (text.partition("=") for text in self.model_option or ())
        return {name: literal(text) for name, _, text in pairs}

    @classmethod
    def part(cls, name: str) -> Any:
        return pkgutil.resolve_name(cls.parts[name])

    def passes(self, images: int) -> int:
        """How often an epoch goes through a training set of this size."""
        return max(1, math.ceil(self.min_epoch_size / images))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Execution(Settings):
    """Where and how a run is computed. It is recorded, and may change on resume."""

    data_dir: str | None = option(
        None, "Holds NAME/ with the four IDX files, or else serves as the cache of TFDS."
    )
    threads: int | None = option(
        None, "CPU threads a run. Unset: those it began with, or else its share of all.", POSITIVE
    )
    xla: bool | None = option(
        None, "Compile with XLA. Unset: as the run began, or else if it is long enough to gain."
    )
    limits: bool = option(True, "Refuse images and models that would take more than about 4 GB.")
    strategy: str = option(
        "single",
        "Train on one device, or share each batch among several.",
        one_of("single", "mirrored"),
    )
    replicas: int | None = option(
        None, "Devices of a mirrored run. Unset: every GPU, or else 2 logical CPUs.", POSITIVE
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.strategy == "mirrored" and self.xla:
            raise ConfigError("xla", "cannot compile a mirrored run")
        if self.strategy != "mirrored" and self.replicas:
            raise ConfigError("replicas", "needs the strategy mirrored")
