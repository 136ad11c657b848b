"""Frozen settings. A `Config` defines a result; an `Execution` says where and how to get it."""

import dataclasses
import math
import numbers
import types
import typing
from collections.abc import Callable, Mapping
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


def same_option(kind: type, name: str) -> Any:
    """Declares a field as another class does."""
    field = next(field for field in dataclasses.fields(kind) if field.name == name)
    return dataclasses.field(default=field.default, metadata=field.metadata)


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

    def defaults(self) -> dict[str, Any]:
        """What each field would be if it were not given."""
        return {field.name: field.default for field in dataclasses.fields(self)}

    @classmethod
    def names(cls) -> set[str]:
        return {field.name for field in dataclasses.fields(cls)}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Reads stored fields. A missing one takes its default, which is the old behaviour."""
        if unknown := sorted(set(values) - cls.names()):
            raise UserError(f"unknown settings {', '.join(unknown)}: is this from a newer release?")
        return cls(**values)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(Settings):
    """Everything that defines a result. It alone decides whether two runs are the same."""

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
        None, "A CSV's labels: first, last, or a name in its header. Unset: found by name or size."
    )
    skip_bad_files: bool = option(
        False, "Leave out, and name, the pictures of a folder that cannot be read."
    )
    reduced_decoding: bool = option(
        True, "Decode large JPEGs at a fraction of their size where they are resized anyway."
    )
    use_validation: bool = option(
        True, "Score on the validation split of a folder or file that has no test split."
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

    def footprint(self, image_shape: tuple[int, ...]) -> tuple[int, int]:
        """The trainable parameters for such images, and the values that a batch computes."""
        return 0, 0

    @property
    def features_file(self) -> str | None:
        """A file of embeddings to load with the images."""
        return None

    def check_images(self, count: int) -> None:
        """Refuses a training set that is too small for these settings."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingConfig(Config):
    """The config of a model that trains by gradient descent."""

    epochs: int = option(1, "Passes over the training set.", POSITIVE)
    batch_size: int = option(128, "Images a step (CVL Section IV-B, B-Caps IV-C).", POSITIVE)
    learning_rate: float = option(
        1e-3, "Adam's initial learning rate (CVL Section IV-B, B-Caps IV-C).", POSITIVE
    )

    def passes(self, images: int) -> int:
        """How often an epoch goes through a training set of this size."""
        return 1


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
