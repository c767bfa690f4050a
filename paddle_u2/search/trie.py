"""A trie in one array, built a level at a time. It holds hotwords, spellings and n-grams alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

ROOT, NONE = 0, -1
# Nodes are in breadth-first order, and siblings in the order of their symbols. A node's children
# run from its `first` to the next node's. `link` is its longest proper suffix that is a node too:
# the failure link of Aho and Corasick, and the context that an n-gram backs off to.
NODE = np.dtype(
    [("symbol", "i4"), ("first", "i4"), ("link", "i4"), ("score", "f4"), ("extra", "f4")]
)


@dataclass(frozen=True)
class Trie:
    nodes: np.ndarray  # with one more at the end, to close the last node's children
    keys: np.ndarray  # each node's parent << 32 | symbol, which is ascending
    levels: list[slice]  # the nodes at depth 1, 2...
    ends: np.ndarray  # the node of each sequence

    @classmethod
    def from_columns(cls, count: int, columns: Iterable[np.ndarray]) -> "Trie":
        """Of sequences sorted by length. Column n has the n-th symbol of those that have one."""
        ends, keys, levels, size = np.zeros(count, np.int32), [np.array([NONE])], [], 1
        for column in columns:
            going = ends[count - len(column) :]
            level, going[:] = np.unique(going.astype(np.int64) << 32 | column, return_inverse=True)
            going += size
            keys.append(level)
            levels.append(slice(size, size := size + len(level)))
        trie = cls(np.zeros(size + 1, NODE), np.concatenate(keys), levels, ends)
        trie.nodes["symbol"][:-1] = trie.keys & 0xFFFFFFFF
        trie.nodes["first"][0] = 1
        trie.nodes["first"][1:] = 1 + np.bincount(trie.keys[1:] >> 32, minlength=size).cumsum()
        return trie

    @classmethod
    def from_strings(cls, strings: Sequence[bytes]) -> "Trie":
        """`strings` are sorted by length."""
        text = np.frombuffer(b"".join(strings), np.uint8)
        lengths = np.fromiter(map(len, strings), np.int64)
        starts, depths = lengths.cumsum() - lengths, range(lengths.max(initial=0))
        columns = (text[starts[lengths.searchsorted(depth, "right") :] + depth] for depth in depths)
        return cls.from_columns(len(strings), columns)

    def link_suffixes(self) -> None:
        links, symbols = self.nodes["link"], self.nodes["symbol"]
        for level in self.levels[1:]:
            nodes, suffixes = np.arange(level.start, level.stop), self.keys[level] >> 32
            while len(nodes):
                suffixes = links[suffixes].astype(np.int64)
                wanted = suffixes << 32 | symbols[nodes]
                order = wanted.argsort()  # searching in order spares the processor's cache
                places = np.empty_like(order)
                places[order] = self.keys[: level.start].searchsorted(wanted[order])
                found = self.keys[places] == wanted
                links[nodes[found]] = places[found]
                again = ~found & (suffixes != ROOT)
                nodes, suffixes = nodes[again], suffixes[again]

    def best_below(self, values: np.ndarray, floor: float) -> np.ndarray:
        """For each node, the highest value of a longer sequence that goes through it."""
        best = np.full(len(self.nodes), floor)
        np.maximum.at(best, self.keys[self.ends] >> 32, values)
        for level in reversed(self.levels):
            np.maximum.at(best, self.keys[level] >> 32, best[level].copy())
        return best


def sealed(array: np.ndarray) -> np.ndarray:
    """Read-only, as a mapped file is, so that numba compiles one search for both."""
    array.flags.writeable = False
    return array
