"""What the folders above a picture say: its split, its class, or nothing."""

import collections
import re
from collections.abc import Mapping

from common.data.stored import OTHER, TEST, TRAIN, VALIDATION

Folders = tuple[str, ...]  # Those above a picture, from the top.
Meaning = tuple[str, str]  # A split, and a label or an empty text.
Level = dict[str, set[str]]  # Folders with their subfolders. An empty text stands for pictures.

SPLIT_WORDS = {
    TRAIN: "train|training|trn",
    TEST: "test|testing|tests|tst",
    VALIDATION: "val|valid|validation|validate|validating|dev|eval|evaluation|holdout",
}
FILLER = "sets?|data|dataset|images?|imgs?|pics|pictures|photos|files|split|folder|public|private"
ASIDE = (  # What usually lies beside splits.
    r"others?|extras?|misc|unlabell?ed|unsup\w*|pred\w*|infer\w*|samples?|examples?|query|"
    r"docs?|masks?|labels?|annotations?|outputs?|results?"
)


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.lower())


def _as_split(name: str) -> Meaning | None:
    """Returns the split that a name could mean, and its other words: seg_train2 gives train and
    seg.
    """
    words = [word for word in _words(name) if not re.fullmatch(FILLER, word)]
    for split, pattern in SPLIT_WORDS.items():
        rest = [word for word in words if not re.fullmatch(f"({pattern})({FILLER})?", word)]
        if len(rest) < len(words):
            return split, " ".join(rest)
    return None


def _is_aside(name: str) -> bool:
    return any(re.fullmatch(ASIDE, word) for word in _words(name))


def _paired(level: Level) -> dict[str, Meaning]:
    """Returns the folders that are named as different splits of one thing, or hold the same
    classes.
    """
    named = {name: meaning for name in level if (meaning := _as_split(name))}
    exact = {name.lower() for name in named} & {TRAIN, TEST}
    named = {n: m for n, m in named.items() if m[0] not in exact or n.lower() in exact}
    paired = {
        name: (split, rest)
        for name, (split, rest) in named.items()
        if any(
            split != its_split and (rest == its_rest or len(level[name] & level[other] - {""}) > 1)
            for other, (its_split, its_rest) in named.items()
        )
    }
    counts = collections.Counter(rest for _, rest in paired.values())
    things = {rest for rest, count in counts.items() if count > 1}
    if "" in things:  # Such as train and test, beside train_masks and test_masks.
        return {name: meaning for name, meaning in paired.items() if not meaning[1]}
    # In cat_train, cat_test, dog_train and dog_test, the other words are the classes.
    return {n: (split, rest if len(things) > 1 else "") for n, (split, rest) in paired.items()}


def _splits(level: Level, top: bool) -> dict[str, Meaning]:
    """Returns the folders of a level that are splits. Beside bus and car, train is a class."""
    splits = _paired(level)
    if top and not splits:
        splits = {name: (TRAIN, "") for name in level if _as_split(name) == (TRAIN, "")}
    others = [name for name in level if name not in splits and not _is_aside(name)]
    if not splits or not others:
        return splits
    has_classes = all("" not in level[name] for name in splits)
    kinds = {split for split, _ in splits.values()}
    if len(kinds) > 1:
        unlike = [name for name in others if not _as_split(name)]
        return splits if has_classes or len(unlike) < (2 if TRAIN in kinds else 1) else {}
    classes = set().union(*(level[name] for name in splits))
    flat = all(level[name] == {""} for name in others)
    alike = len(others) == 1 and bool(level[others[0]] & classes)
    return splits if has_classes and len(classes) > 1 and (flat or alike) else {}


def _at(folders: Folders, depth: int) -> str:
    return folders[depth] if depth < len(folders) else ""


def _split_off(counts: Mapping[Folders, int], top: int) -> dict[Folders, tuple[str, Folders]]:
    """Returns each folder's split, and its path from depth `top` without the split's name."""
    for depth in range(top, max(map(len, counts))):
        level: Level = collections.defaultdict(set)
        for folders in counts:
            if depth < len(folders):
                level[folders[depth]].add(_at(folders, depth + 1))
        splits = _splits(level, depth == top)
        inside = [folders for folders in counts if _at(folders, depth) in splits]
        most = 2 * sum(counts[folders] for folders in inside) > sum(counts.values())
        if inside and (depth == top or most):
            assigned = dict.fromkeys(counts, (OTHER, Folders()))
            wrapped = len({folders[:depth] for folders in inside}) == 1
            for folders in inside:
                split, label = splits[folders[depth]]
                above = () if wrapped else folders[top:depth]
                assigned[folders] = split, (*above, *filter(None, [label]), *folders[depth + 1 :])
            return assigned
    return {folders: (TRAIN, folders[top:]) for folders in counts}


def meanings(counts: Mapping[Folders, int]) -> dict[Folders, Meaning]:
    """Returns the split and the label of the pictures in each folder, given how many each holds.

    A folder that holds everything, or everything of one split, is a wrapper and no class.
    """
    top = 0
    while len({_at(f, top) for f in counts}) == 1 and any(len(f) > top + 1 for f in counts):
        top += 1
    placed = _split_off(counts, top)
    paths = collections.defaultdict(set)
    for split, folders in placed.values():
        paths[split].add(folders)
    firsts = [{_at(folders, 0) for folders in paths[split]} for split in SPLIT_WORDS]
    classes = set().union(*(names for names in firsts if len(names) > 1))
    depths = dict.fromkeys(paths, 0)
    for split, among in paths.items():
        while all(len(folders) > depths[split] + 1 for folders in among):
            names = {folders[depths[split]] for folders in among}
            if len(names) > 1 or names <= classes:
                break
            depths[split] += 1
    return {key: (split, _at(folders, depths[split])) for key, (split, folders) in placed.items()}
