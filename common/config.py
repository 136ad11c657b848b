"""Frozen settings. A `Config` defines a result; an `Execution` says where and how to get it."""

import ast
import dataclasses
import math
import numbers
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from common.errors import ConfigError, UserError

PUBLIC_DATA = ("digits", "mnist", "fashion_mnist")  # These names never mean a path.
ROUTINGS = ("dynamic", "em", "variational", "attention")
STRENGTHS = (0.01, 0.03, 0.1, 0.2, 0.3)  # Of noise and of attacks, on pixels in [0, 1].
IN_MEMORY = "X"  # A config names an input this way if it has no path, or must not reveal it.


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
    """Declares a field with the help text of its flag, and the rule that its value must meet.

    The flag of a `repeated` tuple is given once for each item.
    """
    metadata = {"help": description, "rule": rule, "repeated": repeated}
    return dataclasses.field(default=default, metadata=metadata)


def same_option(kind: type, name: str, default: Any = dataclasses.MISSING) -> Any:
    """Declares a field in the same way as another class does, optionally with another default."""
    field = next(field for field in dataclasses.fields(kind) if field.name == name)
    default = field.default if default is dataclasses.MISSING else default
    return dataclasses.field(default=default, metadata=field.metadata)


def path_of(dataset: str) -> Path | None:
    """Returns the file or folder that `dataset` names, or None for a public data set."""
    path = Path(dataset).expanduser()
    return path if dataset not in PUBLIC_DATA and path.exists() else None


def literal(text: str) -> Any:
    """Parses a Python literal. Any other text is returned unchanged."""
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
    rule = field.metadata.get("rule")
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
        """Returns the fields in a form that JSON can store."""
        fields = dataclasses.asdict(self)
        return {k: list(v) if isinstance(v, tuple) else v for k, v in fields.items()}

    @classmethod
    def fields(cls) -> list[dataclasses.Field]:
        """Returns the fields that users set. Each of them is also a flag."""
        return [field for field in dataclasses.fields(cls) if "help" in field.metadata]

    @classmethod
    def names(cls) -> set[str]:
        return {field.name for field in cls.fields()}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """Holds everything that defines a result, and so decides whether two runs are the same.

    A field whose default depends on other fields or on the images is None until `resolved` fills
    it in. Models and runs hold resolved configs.
    """

    model: ClassVar[str]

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
        None,
        "The column of a table that holds the labels: first, last, or its name. Unset: detected.",
    )
    skip_bad_files: bool = option(
        False, "Leave out, and name, the pictures of a folder that cannot be read."
    )
    train_size: int | None = option(
        None, "Train on this many images. Unset: all, as in Section IV of both papers.", POSITIVE
    )
    test_size: int | None = option(
        None, "Score on this many images. Unset: all, as in Section IV of both papers.", POSITIVE
    )
    seed: int = option(
        0,
        "Seeds the weights, the order of the images and all sampling (Eq. 2 of both papers).",
        Rule(lambda value: 0 <= value < 2**31, "from 0 to 2147483647"),
    )

    # A stored run skips the steps of reading images that its release lacked, so that it sees the
    # pixels that it was trained on. Only `common.runs.migrate` sets this.
    reader_omits: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, counts in (("image_shape", (2, 3)), ("image_size", (1, 2))):
            if (sizes := getattr(self, name)) and len(sizes) not in counts:
                raise ConfigError(name, "must list {} or {} sizes".format(*counts))
        if self.image_size:
            self._set("image_size", (self.image_size[0], self.image_size[-1]))

    def defaults(self, image_shape: Sequence[int] | None) -> dict[str, Any]:
        """Returns the values that the fields which are None will take."""
        return {}

    def filled(self, values: Mapping[str, Any]) -> Self:
        """Returns a copy in which the fields that are None have these values."""
        unset = {name: value for name, value in values.items() if getattr(self, name) is None}
        return dataclasses.replace(self, **unset)

    def resolved(self, image_shape: Sequence[int] | None = None) -> Self:
        """Returns a copy with its defaults filled in. Some of them need the images' shape."""
        return self.filled(self.defaults(image_shape))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Reads the fields that `to_dict` stored."""
        if unknown := sorted(set(values) - {field.name for field in dataclasses.fields(cls)}):
            raise UserError(f"unknown settings {', '.join(unknown)}: is this from a newer release?")
        return cls(**values)

    def reader_does(self, step: str) -> bool:
        """Tells whether images are read with this step, which a stored run may omit."""
        return step not in (self.reader_omits or ())

    def paths(self) -> dict[str, str]:
        """Returns the fields that name the user's own files, which may change between runs."""
        return {"dataset": self.dataset} if path_of(self.dataset) else {}

    def without_paths(self) -> Self:
        """Returns a copy that is safe to share, because it names none of the user's files."""
        public = self.dataset in PUBLIC_DATA
        return self if public else dataclasses.replace(self, dataset=IN_MEMORY)

    def check_images(self, count: int) -> None:
        """Refuses a training set that is too small for these settings."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingConfig(Config):
    """The config of a model that trains by gradient descent."""

    epochs: int = option(1, "Passes over the training set.", POSITIVE)
    min_epoch_size: int = option(
        0, "Ours: an epoch repeats a small set until it has this many images.", NON_NEGATIVE
    )
    batch_size: int = option(128, "Images in each step (CVL Section IV-B, B-Caps IV-C).", POSITIVE)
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

    # A run that was stored up to format 3 keeps the EM or variational routing that it began with,
    # in the networks of a `model_fn` too. Only `common.runs.migrate` sets this.
    absolute_activations: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model_option:
            if not self.model_fn:
                raise ConfigError("model_option", "needs a model_fn")
            self._set("model_option", tuple(f"{k}={v!r}" for k, v in sorted(self.options.items())))

    @property
    def options(self) -> dict[str, Any]:
        """Returns the keyword arguments for `model_fn`."""
        pairs = (text.partition("=") for text in self.model_option or ())
        return {name: literal(text) for name, _, text in pairs}

    def passes(self, images: int) -> int:
        """Returns how many times an epoch goes through a training set of this size."""
        return max(1, math.ceil(self.min_epoch_size / images))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Execution(Settings):
    """Where and how a run is computed. It is recorded, and may change on resume."""

    data_dir: str | None = option(
        None, "Holds NAME/ with the four IDX files, or else serves as the cache of TFDS."
    )
    threads: int | None = option(
        None,
        "CPU threads for each run. Unset: as the run began, or an equal share of the cores.",
        POSITIVE,
    )
    xla: bool | None = option(
        None, "Compile with XLA. Unset: as the run began, or if the run is long enough to repay it."
    )
    pages: bool | None = option(
        None,
        "Write each run's figures, gallery and explorer. "
        "Unset: true, but false in a sweep and in our studies of open questions.",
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


def routing_option() -> Any:
    return option(
        "dynamic",
        "The routing of the capsule layers. The papers use dynamic, and the others are ours.",
        one_of(*ROUTINGS),
    )


def check_iterations(routing: str, routings: int | None) -> None:
    if routing == "attention" and routings not in (None, 3):
        raise ConfigError("routings", "does not apply to attention, which does not iterate")
