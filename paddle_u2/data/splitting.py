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


def complete_splits(
    given: Splits, earlier: Callable[[str], list[Utterance]] = lambda split: []
) -> tuple[Splits, str]:
    """Also a note of what was done. The order of the utterances makes no difference.

    What an `earlier` split had stays in it, since a model may have been trained on that."""
    train = given.get("train", [])
    missing = [split for split in SPLITS[1:] if not given.get(split)]
    splits, note = dict(given), "as given"
    if missing:
        grouping, kept = _choose_grouping(train, {s: earlier(s) for s in (*missing, "train")})
        group = GROUPINGS[grouping]
        split_of = _deal(Counter(map(group, train)), missing, kept)
        note = f"{' and '.join(missing)} split off by {grouping}"
        if grouping != "speaker":
            note += " (too few speakers are named, so scores will not tell of new voices)"
        if any(split_of.get(name, "train") != split for name, split in kept.items()):
            note += "; the earlier ones could not be kept, so do not score earlier models on these"
        for split in ("train", *missing):
            splits[split] = [each for each in train if split_of.get(group(each), "train") == split]
    return {split: splits[split] for split in SPLITS}, note


def _choose_grouping(train: list[Utterance], earlier: Splits) -> tuple[str, dict[str, str]]:
    """The widest that has enough groups and fits the earlier splits, and each group's old split."""
    by_id = {each.id: each for each in train} if any(earlier.values()) else {}

    def as_now(old: Utterance) -> Utterance:
        new = by_id.get(old.id, old)  # its speaker may be renamed, and a shard hides its recording
        return new if old.member or old.source.name == new.source.name else old

    for name, group in GROUPINGS.items():
        if len(groups := set(map(group, train))) >= len(earlier):
            had = [(group(as_now(old)), split) for split, part in earlier.items() for old in part]
            kept = {each: split for each, split in had if each in groups}
            if name == "utterance" or all(kept.get(each, split) == split for each, split in had):
                return name, kept
    raise UserError(f"{len(train)} utterances are too few to split; {len(earlier)} are needed")


def _deal(sizes: Counter[str], missing: list[str], kept: dict[str, str]) -> dict[str, str]:
    """The split of each group that is held out."""
    wanted = min(HELD_OUT_SHARE * sizes.total(), MAX_HELD_OUT)
    split_of = {name: split for name, split in kept.items() if split != "train"}
    free = sorted(sizes.keys() - split_of, key=_random_rank)
    empty = [split for split in missing if split not in split_of.values()]
    if len(free) <= len(empty):
        return _deal(sizes, missing, {})
    # Training keeps the largest group. Each other split starts from the best fit.
    free.remove(max(free, key=lambda name: (name in kept, sizes[name])))
    misfit = {
        name: (name in kept, max(sizes[name] / wanted, wanted / sizes[name])) for name in free
    }
    split_of.update(zip(sorted(free, key=misfit.__getitem__), empty, strict=False))
    for split in missing:
        lacking = wanted - sum(sizes[name] for name in split_of if split_of[name] == split)
        for name in free:
            if name not in split_of and name not in kept and sizes[name] < 2 * lacking:
                split_of[name] = split
                lacking -= sizes[name]
    return split_of


def _random_rank(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()
