"""The fast CPU engine: an ONNX export in ONNX Runtime. Free of Paddle."""

import logging
import math
import mmap
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import onnxruntime

from paddle_u2.config.decoding import DynChunkTrainConfig
from paddle_u2.engines.graph_engine import GraphEngine
from paddle_u2.engines.protocol import Decoder, Encoded, NetworkSpec
from paddle_u2.engines.stream_caches import StreamCaches
from paddle_u2.errors import UserError
from paddle_u2.machine import default_threads

if TYPE_CHECKING:
    from paddle_u2.engines.chunk_runtime.runtime import ChunkRuntime

log = logging.getLogger(__name__)
T = TypeVar("T")


def graph_names(decoders: Iterable[Decoder]) -> list[str]:
    return ["encoder", *(f"{name}_{part}" for name in decoders for part in ("memory", "decoder"))]


def open_session(
    model: Path | bytes, num_threads: int | None = None
) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = num_threads or default_threads()
    options.log_severity_level = 4  # errors are raised, so there is no need to print them too
    # Idle threads of one graph would spin on the cores that the next graph needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxEngine(GraphEngine):
    """Streams run in `chunk_runtime` where it supports the processor and the graph.

    A graph runs on one thread. Sharing out utterances scales far better than splitting operators.
    """

    def __init__(self, folder: Path, spec: NetworkSpec, num_threads: int | None = None) -> None:
        super().__init__(spec, self._run)
        self.concurrency = num_threads or default_threads()
        self._pool = ThreadPoolExecutor(self.concurrency)
        self._lock = threading.Lock()
        # Graphs load on first use. Mapped, they stay readable even if the files are replaced.
        self._files = {name: _map(folder / f"{name}.onnx") for name in graph_names(spec.decoders())}
        self._folder = folder
        self._sessions: dict[str, tuple[onnxruntime.InferenceSession, list[str]]] = {}

    def session(self, name: str) -> tuple[onnxruntime.InferenceSession, list[str]]:
        """The graph's session, and the names of its inputs."""
        with self._lock:
            if name not in self._sessions:
                session = self._load(name, lambda data: open_session(bytes(data), 1))
                self._sessions[name] = session, [each.name for each in session.get_inputs()]
            return self._sessions[name]

    def _run(self, name: str, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        session, names = self.session(name)
        return session.run(None, dict(zip(names, inputs, strict=True)))

    def encode_chunks(
        self, streams: Sequence[StreamCaches], windows: Sequence[np.ndarray]
    ) -> list[Encoded]:
        size = math.ceil(len(streams) / self.concurrency)
        encode = partial(self._encode_share, self._chunk_runtime)
        if size == len(streams):
            return encode(streams, windows)
        shares = [slice(start, start + size) for start in range(0, len(streams), size)]
        encoded = self._pool.map(encode, [streams[x] for x in shares], [windows[x] for x in shares])
        return list(chain.from_iterable(encoded))

    def _encode_share(
        self,
        runtime: "ChunkRuntime | None",
        streams: Sequence[StreamCaches],
        windows: Sequence[np.ndarray],
    ) -> list[Encoded]:
        if runtime is None:
            return super().encode_chunks(streams, windows)

        def encode(stream: StreamCaches, window: np.ndarray) -> Encoded:
            with runtime.run(stream.inputs(window), list(stream.caches.values())) as outputs:
                hidden, log_probs, *new = outputs
                return stream.take([hidden.copy(), log_probs.copy(), *new], 0, window)

        return list(map(encode, streams, windows))  # it is as efficient on one stream as on many

    @cached_property
    def _chunk_runtime(self) -> "ChunkRuntime | None":
        from paddle_u2.engines.chunk_runtime.runtime import ChunkRuntime, is_supported

        if not is_supported():
            return None
        trial = StreamCaches(self.spec, DynChunkTrainConfig(16, 4))  # the usual shape
        window = np.zeros((trial.window_size, self.spec.feature_size), np.float32)
        try:
            runtime = self._load("encoder", ChunkRuntime)
            with runtime.run(trial.inputs(window), list(trial.caches.values())):
                return runtime
        except NotImplementedError as error:
            log.debug("Streams run in ONNX Runtime, because of %s.", error)
            return None

    def _load(self, name: str, load: Callable[[memoryview], T]) -> T:
        try:
            return load(memoryview(self._files[name]))
        except NotImplementedError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no other base
            reason = " ".join(str(error).split())
            raise UserError(f"cannot load {self._folder / name}.onnx: {reason}") from None
        finally:
            if hasattr(mmap, "MADV_DONTNEED"):  # or the file's pages would count as our memory
                self._files[name].madvise(mmap.MADV_DONTNEED)


def _map(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        try:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except ValueError:
            raise UserError(f"{path} is empty; export the model again") from None
