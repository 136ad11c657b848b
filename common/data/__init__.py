"""Loads the images that a config names."""

from pathlib import Path

from common.config import Config
from common.data import idx
from common.data.images import Dataset, Images

FASHION_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)


def _read(name: str, data_dir: Path | None) -> tuple[Images, Images]:
    if name == "digits":
        from common.data import digits

        return digits.read()
    if data_dir and idx.holds_any(data_dir / name):
        return idx.read_folder(data_dir / name)
    from common.data import catalog

    return catalog.read(name, data_dir)


def key(config: Config) -> tuple:
    """Equal for two configs that load the same images."""
    return config.dataset, config.train_size, config.test_size


def load(config: Config, data_dir: str | None = None) -> Dataset:
    """Reads `config.dataset`: from the IDX files in `data_dir`/NAME if there, else through TFDS."""
    train, test = _read(config.dataset, Path(data_dir).expanduser() if data_dir else None)
    classes = max(0 if part.labels is None else part.labels.max() + 1 for part in (train, test))
    names = FASHION_CLASSES if config.dataset == "fashion_mnist" else map(str, range(classes))
    return Dataset(train.sample(config.train_size), test.sample(config.test_size), tuple(names))
