"""Runs a decoder on a tree of tokens, in which hypotheses share the prefixes that they agree on.

A token attends to its ancestors through the mask. So rescoring computes a shared prefix once, and
a beam search never reorders a cache.
"""

from collections.abc import Callable, Sequence

import numpy as np

from paddle_u2.arrays import as_mask, pad

# Takes a graph's name and inputs, and returns its outputs.
Runner = Callable[[str, Sequence[np.ndarray]], list[np.ndarray]]

# The mask is quadratic in the tree, so longer n-best lists are scored as several trees.
MAX_TREE_TOKENS = 1024


def score_hypotheses(
    run: Runner, hidden: np.ndarray, hypotheses: Sequence[Sequence[int]], reverse: bool, eos: int
) -> np.ndarray:
    decoder = "reverse" if reverse else "forward"
    keys, values = run(f"{decoder}_memory", [hidden[None]])
    no_past = keys[:, :, :, :0]
    memory = [np.zeros((1, 1, 1, len(hidden)), np.float32), *keys, *values, *no_past, *no_past]
    waiting = [list(each[::-1] if reverse else each) for each in reversed(hypotheses)]
    scores = []
    while waiting:
        nodes = {(-1, eos): 0}  # by parent and token
        paths = []
        while waiting and len(nodes) < MAX_TREE_TOKENS:
            tokens, path = waiting.pop(), [0]
            for token in tokens:
                path.append(nodes.setdefault((path[-1], token), len(nodes)))
            paths.append((path, [*tokens, eos]))
        visible = np.eye(len(nodes), dtype=bool)
        for (parent, _), node in list(nodes.items())[1:]:
            visible[node] |= visible[parent]
        tree = np.array([[token for _, token in nodes]], np.int64)
        depths = visible.sum(1)[None] - 1
        log_probs = run(f"{decoder}_decoder", [tree, depths, as_mask(visible[None]), *memory])[0][0]
        scores += [log_probs[path, targets].sum(dtype=np.float64) for path, targets in paths]
    return np.array(scores)


class TreeSession:
    """A `DecoderSession` with one tree an utterance, from which dead branches are cut."""

    def __init__(self, run: Runner, hidden: Sequence[np.ndarray], decoder: str) -> None:
        self.run, self.decoder = run, decoder
        padded, lengths = pad(hidden)
        keys, values = run(f"{decoder}_memory", [padded])
        mask = as_mask(np.arange(lengths.max()) < lengths[:, None, None])
        self.memory = [mask, *keys, *values]
        self.past = np.stack([keys, values])[..., :0, :]  # [2, blocks, rows, heads, nodes, size]
        self.ancestors = np.zeros((len(hidden), 1, 0), bool)  # [rows, beams, nodes]
        self.depth = 0

    def step(self, parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        rows, beams = tokens.shape
        ancestors = self.ancestors[np.arange(rows)[:, None], parents]
        alive = ancestors.any(1)
        if 2 * (most := alive.sum(1).max()) < alive.shape[1]:
            kept = np.argsort(~alive, axis=1, kind="stable")[:, :most]
            ancestors = np.take_along_axis(ancestors, kept[:, None], axis=2)
            self.past = np.take_along_axis(self.past, kept[None, None, :, None, :, None], axis=4)
        itself = np.broadcast_to(np.eye(beams, dtype=bool), (rows, beams, beams))
        self.ancestors = np.concatenate([ancestors, itself], axis=2)
        inputs = [tokens.astype(np.int64), np.full((rows, beams), self.depth, np.int64)]
        inputs += [as_mask(self.ancestors), *self.memory, *self.past[0], *self.past[1]]
        log_probs, *new = self.run(f"{self.decoder}_decoder", inputs)
        self.past = np.concatenate([self.past, np.stack(new)], axis=4)
        self.depth += 1
        return log_probs
