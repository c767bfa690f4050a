"""Makes the dev and test sets that a corpus lacks, from speakers that training does not hear."""

import hashlib
from collections import Counter
from collections.abc import Callable

from paddle_u2.data.prepared import SPLITS
from paddle_u2.data.utterance import Splits, Utterance
from paddle_u2.errors import UserError

HELD_OUT_SHARE = 0.1
MAX_HELD_OUT = 5000  # utterances; more would only slow validation down
GROUPINGS: dict[str, Callable[[Utterance], str]] = {
    "speaker": lambda each: each.speaker or "",
    "recording": lambda each: each.source.name,
    "utterance": lambda each: each.id,
}


def complete_splits(given: Splits) -> tuple[Splits, str]:
    """Also a note of what was done. The order of the utterances makes no difference."""
    train = given.get("train", [])
    missing = [split for split in SPLITS[1:] if not given.get(split)]
    splits, note = dict(given), "as given"
    if missing:
        grouping = _choose_grouping(train, len(missing) + 1)
        note = f"{' and '.join(missing)} split off by {grouping}"
        if grouping != "speaker":
            note += " (too few speakers are named, so scores will not tell of new voices)"
        group = GROUPINGS[grouping]
        sizes = Counter(map(group, train))
        wanted = min(HELD_OUT_SHARE * len(train), MAX_HELD_OUT)
        # Training keeps the largest group. Each other split starts from the best fit.
        free = sorted(sizes, key=_random_rank)
        free.remove(max(free, key=sizes.__getitem__))
        by_fit = sorted(free, key=lambda name: max(sizes[name] / wanted, wanted / sizes[name]))
        split_of = dict(zip(by_fit, missing, strict=False))
        for first, split in list(split_of.items()):
            lacking = wanted - sizes[first]
            for name in free:
                if name not in split_of and sizes[name] < 2 * lacking:
                    split_of[name] = split
                    lacking -= sizes[name]
        for split in ("train", *missing):
            splits[split] = [each for each in train if split_of.get(group(each), "train") == split]
    return {split: splits[split] for split in SPLITS}, note


def _choose_grouping(train: list[Utterance], parts: int) -> str:
    for name, group in GROUPINGS.items():
        if len(set(map(group, train))) >= parts:
            return name
    raise UserError(f"{len(train)} utterances are too few to split; at least {parts} are needed")


def _random_rank(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()
