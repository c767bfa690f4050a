"""Keeps a program for each shape of inputs, and runs it on a caller's arrays without copying."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain

import numpy as np
from numba.core.registry import cpu_target

from paddle_u2.engines.chunk_runtime.graph import Graph
from paddle_u2.engines.chunk_runtime.planner import plan
from paddle_u2.engines.chunk_runtime.program import Program, aligned

MAX_SHAPES = 64  # room for every chunk size that clients of the server may ask for


def is_supported() -> bool:
    """The tiles use AVX-512 VNNI: AMD's Zen 4 and later, and Intel's Xeons since Cascade Lake."""
    return "+avx512vnni" in cpu_target.target_context.codegen().magic_tuple()[2]


class ChunkRuntime:
    def __init__(self, serialized: memoryview) -> None:
        self.graph = Graph(serialized)
        # A program has one set of buffers, so threads that run at once each take their own.
        self._idle_programs = lru_cache(MAX_SHAPES)(lambda *shapes: [])

    @contextmanager
    def run(
        self, inputs: Sequence[np.ndarray], stacked: Sequence[np.ndarray]
    ) -> Iterator[list[np.ndarray]]:
        """Lends the outputs. The graph's inputs are `inputs`, then each row in `stacked`."""
        arrays = [np.ascontiguousarray(each, np.float32) for each in (*inputs, *stacked)]
        idle = self._idle_programs(*(each.shape for each in arrays))
        try:
            program = idle.pop()
        except IndexError:
            program = self._plan(arrays, len(inputs))
        yield program.run(arrays)
        idle.append(program)

    def _plan(self, arrays: Sequence[np.ndarray], unstacked: int) -> Program:
        dummies = [aligned(each.nbytes).view(np.float32).reshape(each.shape) for each in arrays]
        program = plan(self.graph, [*dummies[:unstacked], *chain(*dummies[unstacked:])])
        program.finish(dummies)
        return program
