"""CTC prefix beam search, fed a chunk at a time."""

import functools
import math
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from paddle_u2.engines.protocol import BLANK
from paddle_u2.search import bias_kernel, prefix_kernel
from paddle_u2.search.bias import Bias
from paddle_u2.search.prefix_kernel import PARENT, TOKEN
from paddle_u2.search.trie import NONE, ROOT


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]
    score: float  # its log-probability under CTC
    hotword_bonus: float = 0.0
    lm_score: float = 0.0  # weighted, and with its word bonuses


@functools.cache
def compiled_kernel() -> Callable[..., tuple[int, int, float]]:
    import numba

    for function in bias_kernel.COMPILED:
        numba.extending.register_jitable(_nrt=False)(function)  # no counting of references
    # numba's cache watches only the function's own file, so the name stands for the other.
    checksum = zlib.crc32(Path(bias_kernel.__file__).read_bytes())
    prefix_kernel.advance.__qualname__ = f"advance_{checksum:x}"
    return numba.njit(cache=True, nogil=True)(prefix_kernel.advance)


class PrefixBeamSearch:
    """Keeps the `beam_size` best prefixes, and tries the `beam_size` best tokens of each frame.

    The result does not depend on how the frames are split among calls.
    """

    def __init__(self, beam_size: int, sos: int, eos: int, bias: Bias | None = None) -> None:
        self._kernel = compiled_kernel()
        self._sos, self._eos = sos, eos
        self._nodes = np.array([[NONE, BLANK, NONE, NONE, 0]], np.int32)
        self._node_count = 1
        self._beam = np.full(beam_size, ROOT, np.int32)
        self._masses = np.zeros((beam_size, 2))
        self._masses[0, 0] = 1.0
        self._size = 1
        self._log_scale = 0.0
        self._last_path: dict[int, int] = {}  # node -> token, from the root down
        self._bias = bias.tables if bias else None
        self._states = np.array([bias_kernel.first_state(bias.tables) if bias else []])
        self._settled = np.zeros((beam_size, 3))  # by `bias_kernel.settle`

    def advance(self, log_probs: np.ndarray) -> None:
        """Take in more frames, float32 [frames, vocabulary]."""
        needed = self._node_count + len(log_probs) * len(self._beam)
        if needed >= len(self._nodes):
            self._nodes = _grown(self._nodes[: self._node_count], 2 * needed)
            self._states = _grown(self._states[: self._node_count], 2 * needed)
        self._node_count, self._size, log_scale = self._kernel(
            np.ascontiguousarray(log_probs, np.float32),
            self._sos,
            self._eos,
            self._nodes,
            self._node_count,
            self._beam,
            self._masses,
            self._size,
            self._bias,
            self._states,
            self._settled,
        )
        self._log_scale += log_scale

    def best(self, ended: bool = False) -> list[int]:
        """`ended` says that no more frames will come, which matters to a language model."""
        return self._follow(self._beam.item(self._ranked(ended)[0][0] if self._bias else 0))

    def hypotheses(self) -> list[Hypothesis]:
        """The beam as finished sentences, best first."""
        ranked = self._ranked(ended=True)
        if self._bias and self._size == len(self._beam):
            # Those that only half a hotword has kept in the beam are not offered for rescoring.
            lent = self._states[self._beam, bias_kernel.SCORE]
            bar = min(score + lent[slot] for slot, score, _, _ in ranked) - 1e-6
            earned = self._settled[:, :2].sum(axis=1)
            ranked[1:] = [each for each in ranked[1:] if each[1] + earned[each[0]] >= bar]
        return [Hypothesis(self._follow(self._beam.item(slot)), *rest) for slot, *rest in ranked]

    def _ranked(self, ended: bool) -> list[tuple[int, float, float, float]]:
        """Each slot, with the scores of a `Hypothesis`."""
        totals = self._masses[: self._size].sum(axis=1).tolist()
        scores = [self._log_scale + math.log(total or sys.float_info.min) for total in totals]
        bonuses, going_on, ending = self._settled.T.tolist()
        slots = zip(range(self._size), scores, bonuses, ending if ended else going_on, strict=False)
        return sorted(slots, key=lambda slot: -sum(slot[1:]))

    def _follow(self, node: int) -> list[int]:
        """A node's tokens. Only the part that differs from the last path asked for is walked."""
        path, branch = self._last_path, []
        while node != ROOT and node not in path:
            branch.append((node, self._nodes.item(node, TOKEN)))
            node = self._nodes.item(node, PARENT)
        while path and next(reversed(path)) != node:
            path.popitem()
        path.update(reversed(branch))
        return list(path.values())


def _grown(rows: np.ndarray, count: int) -> np.ndarray:
    grown = np.empty((count, rows.shape[1]), rows.dtype)
    grown[: len(rows)] = rows
    return grown
