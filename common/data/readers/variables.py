"""Which of a file's named arrays hold the images and the labels of each split."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from common.data.stored import TEST, TRAIN, VALIDATION, Input, Stored

IMAGE_NAMES = {"x", "image", "images", "img", "imgs", "data", "pixels", "fea", "faces"}
LABEL_NAMES = {"y", "label", "labels", "target", "targets", "class", "classes", "arr1"}
LABEL_NAMES |= {"gnd", "gt", "truth", "groundtruth", "truelabel", "truelabels"}
SPLIT_NAMES = {
    "train(ing)?|(?<=^[xy])trn?": TRAIN,
    "test(ing)?|(?<=^[xy])t(e|st?)": TEST,
    "val(id(ation)?)?|dev|(?<=^[xy])va": VALIDATION,
}


def _split_and_role(name: str) -> tuple[str, str]:
    """Returns the split and the role that a name such as x_train, trainX or Xtr stands for."""
    letters = re.sub(r"[^a-z0-9]", "", name.lower())
    for pattern, split in SPLIT_NAMES.items():
        if (role := re.sub(f"^({pattern})|({pattern})$", "", letters)) != letters:
            return split, role
    return TRAIN, letters


def _pair(roles: dict[str, str], ranks: Mapping[str, int]) -> tuple[str, str | None]:
    """Returns the names of one split's images and labels."""
    labels = [name for name, role in roles.items() if role in LABEL_NAMES]
    images = [name for name, role in roles.items() if role in IMAGE_NAMES]
    images = images or [name for name in roles if name not in labels and ranks[name] > 1]
    if len(images) != 1:
        raise ValueError(
            f"it is unclear which of its arrays {', '.join(roles)} holds the images: "
            "name them x and y, or x_train, y_train, x_test and y_test"
        )
    return images[0], labels[0] if labels else None


def find(
    path: Path, ranks: Mapping[str, int], part: Callable[[str, str | None, str], Stored]
) -> Input:
    """Finds the images and labels among named arrays.

    `ranks` gives each one's number of axes, and `part` builds a split from the names of its images
    and labels.
    """
    contents, unused, meanings = Input([]), set(ranks), {n: _split_and_role(n) for n in ranks}
    for split in SPLIT_NAMES.values():
        roles = {name: role for name, (its, role) in meanings.items() if its == split}
        if any(ranks[name] > 1 or role in IMAGE_NAMES for name, role in roles.items()):
            images, labels = _pair(roles, ranks)
            contents.parts.append(part(images, labels, split))
            unused -= {images, labels}
    if unused:
        told = contents.warnings if any(ranks[name] > 1 for name in unused) else contents.notes
        told.append(f"Passed over the arrays {', '.join(sorted(unused))} of {path}")
    return contents
