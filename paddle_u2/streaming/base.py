"""What `StreamingASR` and `StreamingST` share: loading, and the way from samples to results."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from paddle_u2.audio.reading import read_blocks
from paddle_u2.audio.samples import as_float
from paddle_u2.config.decoding import STREAMING_CHUNK_SIZE, DecodeSettings, DynChunkTrainConfig
from paddle_u2.engines.loading import LoadedModel, load_model
from paddle_u2.engines.protocol import Encoded
from paddle_u2.errors import UserError
from paddle_u2.parallel import map_in_threads
from paddle_u2.streaming.endpoints import EndpointRules
from paddle_u2.streaming.pauses import Cut, batches_of_cuts
from paddle_u2.streaming.results import StreamResult
from paddle_u2.streaming.segmenter import Piece, Segmenter, advance
from paddle_u2.streaming.stream import Segment, Stream
from paddle_u2.streaming.transcriber import Hotwords, Transcriber

DEFAULT_LEFT_CHUNKS = 4
Found = TypeVar("Found")
Model = TypeVar("Model", bound="StreamingModel")
Result = TypeVar("Result", bound=StreamResult)


class StreamingModel(ABC, Generic[Result]):
    """A loaded model and its decoding settings. All state is in its streams and contexts."""

    def __init__(
        self,
        model: LoadedModel,
        settings: DecodeSettings | None = None,
        endpoints: EndpointRules | None = None,
    ) -> None:
        self.engine = model.engine
        self.tokenizer = model.bundle.tokenizer
        self.features = model.bundle.features
        self.sample_rate = self.features.sample_rate
        self.endpoints = self.recording_endpoints = endpoints or EndpointRules()
        settings = settings or model.bundle.decode_settings()
        self.default_config = settings.chunking or DynChunkTrainConfig(
            self.engine.spec.static_chunk_size or STREAMING_CHUNK_SIZE, DEFAULT_LEFT_CHUNKS
        )
        self.settings = dataclasses.replace(settings, decoding_chunk_size=-1)
        self.transcriber: Transcriber | None = None

    @classmethod
    def from_pretrained(
        cls: type[Model],
        source: str | Path,
        *,
        decode_cfg: str | Path | None = None,
        endpoints: EndpointRules | None = None,
        **options: Any,
    ) -> Model:
        """`options` are those of `load_model`, and any of the keys of a decode.yaml."""
        keys = [field.name for field in dataclasses.fields(DecodeSettings)]
        flags = {key: options.pop(key) for key in keys if key in options}
        model = load_model(source, **options)
        settings = model.bundle.decode_settings(Path(decode_cfg) if decode_cfg else None, **flags)
        return cls(model, settings, endpoints)

    @classmethod
    def from_hparams(
        cls: type[Model],
        source: str | Path,
        savedir: str | Path | None = None,
        run_opts: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Model:
        """SpeechBrain's name for `from_pretrained`. Models are read in place, not in `savedir`."""
        return cls.from_pretrained(source, **options, **run_opts or {})

    @property
    def streaming_obstacle(self) -> str | None:
        """Why this model cannot stream, if it cannot."""
        return self.engine.spec.streaming_obstacle or self.engine.spec.chunking_obstacle

    def get_chunk_size_frames(self, dynchunktrain_config: DynChunkTrainConfig) -> int:
        """The samples from one chunk to the next."""
        filters = self.features.get_filter_properties().with_on_top(self.engine.spec.front_end)
        return filters.stride * dynchunktrain_config.chunk_size

    # Live

    def stream(
        self, dynchunktrain_config: DynChunkTrainConfig | None = None, *, hotwords: Hotwords = ()
    ) -> Stream[Result]:
        """`hotwords` are added to the model's, for this stream alone."""
        segmenter = self._segmenter(dynchunktrain_config)
        return Stream(segmenter, self._segment_starter(hotwords, live=True), self.advance)

    def advance(self, streams: Sequence[Stream]) -> list[list[Result]]:
        """Decode all that was pushed to these streams, in batches. Returns each one's results."""
        results: dict[Stream, list[Result]] = {stream: [] for stream in streams}
        busy = list(results)
        while busy := [stream for stream in busy if stream.ready()]:
            for stream, found in zip(busy, self.first_pass(busy), strict=True):
                if isinstance(found, Segment):
                    results[stream].append(self.second_pass(found))
                elif found is not None:
                    results[stream].append(found)
        return [results[stream] for stream in streams]

    def first_pass(self, streams: Sequence[Stream]) -> list[Result | Segment | None]:
        """Decode one chunk of each stream that is ready, in one batch.

        Each gives a partial result, or a segment for `second_pass`, or None if it has no news.
        """
        pieces = advance(self.engine, [stream.segmenter for stream in streams])
        found: dict[Stream, Result | Segment | None] = dict.fromkeys(streams)
        unfinished = {}
        for stream, piece in zip(streams, pieces, strict=True):
            if piece:
                stream.segment.absorb(piece)
                if not piece.closes:
                    unfinished[stream] = piece
                elif self._has_result(segment := stream.close_segment()):
                    found[stream] = segment
        found.update(zip(unfinished, self._partials(unfinished), strict=True))
        return [found[stream] for stream in streams]

    def second_pass(self, segment: Segment) -> Result:
        return self._finals([segment])[0]

    def stream_file(
        self,
        path: str | Path,
        dynchunktrain_config: DynChunkTrainConfig | None = None,
        *args: Any,
        **options: Any,
    ) -> Iterator[Result]:
        """The partial and final results of a file, standard input ("-") or a live address.

        The other arguments are those of `stream`.
        """
        stream = self.stream(dynchunktrain_config, *args, **options)
        return stream.follow(read_blocks(path, self.sample_rate))

    # Whole recordings

    def decode_file(self, path: str | Path, *, hotwords: Hotwords = ()) -> Iterator[Result]:
        """Finals from full context, which every model has: one from each pause to the next."""
        return self.decode_blocks(read_blocks(path, self.sample_rate), hotwords=hotwords)

    def decode_blocks(
        self, blocks: Iterable[np.ndarray], *, hotwords: Hotwords = ()
    ) -> Iterator[Result]:
        """`decode_file` for arrays of samples, which are read only as they are needed."""
        start_segment = self._segment_starter(hotwords, live=False)
        start_segment()  # loads the compiled search, which threads would each do

        def decode(batch: Sequence[tuple[Cut, Encoded]]) -> list[Result]:
            segments = [start_segment() for _ in batch]
            for segment, (cut, encoded) in zip(segments, batch, strict=True):
                segment.absorb(Piece(encoded, cut.features, cut.start, cut.end, closes=True))
                segment.loudness = cut.loudness
                segment.has_speech |= not self.engine.spec.has_ctc
            finals = self._finals([each for each in segments if self._has_result(each)])
            return [each for each in finals if each.text or each.words]

        yield from self._map_recording(decode, blocks)

    def _map_recording(
        self,
        work: Callable[[list[tuple[Cut, Encoded]]], list[Found]],
        blocks: Iterable[np.ndarray],
    ) -> Iterator[Found]:
        """What `work` makes of batches of whole segments, encoded with full context."""
        engine, rules, size = self.engine, self.recording_endpoints, self.settings.decode_batch_size

        def run(cuts: list[Cut]) -> list[Found]:
            return work(list(zip(cuts, engine.encode([x.features for x in cuts]), strict=True)))

        # No more audio is read until these results are out, since live audio would hold them up.
        for batches in batches_of_cuts(blocks, engine, self.features, rules, size):
            for found in map_in_threads(run, batches, engine.concurrency):
                yield from found

    @abstractmethod
    def _partials(self, news: Mapping[Stream, Piece]) -> list[Result | None]:
        """What each stream shows, now that its segment has absorbed the piece, if that is new."""

    @abstractmethod
    def _has_result(self, segment: Segment) -> bool: ...

    @abstractmethod
    def _finals(self, segments: Sequence[Segment]) -> list[Result]: ...

    def _segment_starter(self, hotwords: Hotwords, live: bool) -> Callable[[], Segment]:
        if self.transcriber:
            return self.transcriber.segment_starter(hotwords, live)
        if hotwords:
            raise UserError("hotwords steer the transcript, and there is none here; leave them out")
        return lambda: Segment(None)

    def _segmenter(self, config: DynChunkTrainConfig | None) -> Segmenter:
        return Segmenter(self.engine, self.features, self._checked(config), self.endpoints)

    def _checked(self, config: DynChunkTrainConfig | None) -> DynChunkTrainConfig:
        if self.streaming_obstacle:
            raise UserError(
                f"this model cannot stream: {self.streaming_obstacle}; "
                "give it whole recordings, with no chunk size"
            )
        return config or self.default_config


def push_rows(
    segmenters: Sequence[Segmenter], chunk: np.ndarray, chunk_len: np.ndarray | None, final: bool
) -> None:
    """Give each segmenter its row of samples [batch, n].

    `chunk_len` is the share of each row that is not padding. `final` ends every row.
    """
    chunk = as_float(chunk)
    if chunk.ndim != 2 or len(chunk) != len(segmenters):
        raise UserError(
            f"expected samples of shape [{len(segmenters) or 'batch'}, n], not {list(chunk.shape)}"
        )
    shares = [1.0] * len(chunk) if chunk_len is None else np.ravel(chunk_len).tolist()
    if len(shares) != len(chunk) or not all(0 <= share <= 1 for share in shares):
        raise UserError(f"chunk_len must give each row a share from 0 to 1, not {shares}")
    for segmenter, row, share in zip(segmenters, chunk, shares, strict=True):
        segmenter.push(row[: round(share * len(row))])
        if final:
            segmenter.end()
