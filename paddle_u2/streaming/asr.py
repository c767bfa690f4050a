"""`StreamingASR`: live recognition in two passes, and SpeechBrain's interface to the first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from paddle_u2.audio.reading import read_blocks
from paddle_u2.audio.samples import as_float
from paddle_u2.config.decoding import DecodeSettings, DynChunkTrainConfig
from paddle_u2.engines.loading import LoadedModel
from paddle_u2.errors import UserError
from paddle_u2.search.passes import for_transcripts
from paddle_u2.streaming.append_only import EncodedChunk, GreedyText, StreamingContext
from paddle_u2.streaming.base import StreamingModel, push_rows
from paddle_u2.streaming.endpoints import EndpointRules
from paddle_u2.streaming.results import StreamResult, Word, final_increments
from paddle_u2.streaming.segmenter import Piece, advance
from paddle_u2.streaming.stream import Segment, Stream
from paddle_u2.streaming.transcriber import Transcriber


class StreamingASR(StreamingModel[StreamResult]):
    transcriber: Transcriber

    def __init__(
        self,
        model: LoadedModel,
        settings: DecodeSettings | None = None,
        endpoints: EndpointRules | None = None,
    ) -> None:
        super().__init__(model, settings, endpoints)
        self.settings = for_transcripts(self.engine.spec, self.settings)
        self.transcriber = Transcriber(model, self.settings)

    @property
    def streaming_obstacle(self) -> str | None:
        no_ctc = "it did not train its CTC head (its ctc_weight is 0)"
        return super().streaming_obstacle or (None if self.engine.spec.has_ctc else no_ctc)

    def transcribe_file(
        self,
        path: str | Path,
        dynchunktrain_config: DynChunkTrainConfig | None = None,
        use_torchaudio_streaming: bool = True,
    ) -> str:
        """The text after both passes: of a stream if there is a config, else with full context."""
        config = dynchunktrain_config
        results = self.stream_file(path, config) if config else self.decode_file(path)
        return "".join(final_increments(results))

    def align_file(self, path: str | Path, text: str) -> list[Word]:
        """When each word of `text`, which is what the recording says, is spoken."""
        return self.align_blocks(read_blocks(path, self.sample_rate), text)

    def align_blocks(self, blocks: Iterable[np.ndarray], text: str) -> list[Word]:
        from paddle_u2.streaming.forced_alignment import align_text

        if not self.engine.spec.has_ctc:
            raise UserError("alignment needs the CTC head, which this model did not train")
        segments = self._map_recording(list, blocks)
        return align_text(text, self.tokenizer, segments, self.transcriber.clock)

    def transcribe_file_streaming(
        self,
        path: str | Path,
        dynchunktrain_config: DynChunkTrainConfig | None = None,
        use_torchaudio_streaming: bool = True,
    ) -> Iterator[str]:
        """The greedy first pass, in increments that concatenate to its whole text."""
        context = self.make_streaming_context(dynchunktrain_config)
        size = self.get_chunk_size_frames(context.config)
        for block in read_blocks(path, self.sample_rate):
            for start in range(0, len(block), size):
                chunk = block[None, start : start + size]
                yield from filter(None, self.transcribe_chunk(context, chunk))
        yield from filter(None, self.transcribe_chunk(context, np.empty((1, 0)), final=True))

    # SpeechBrain's batched low level

    def make_streaming_context(
        self, dynchunktrain_config: DynChunkTrainConfig | None = None
    ) -> StreamingContext:
        if self.settings.hotwords or self.settings.lm:
            raise UserError(
                "text that only grows is greedy, and takes no hotwords or lm; use `stream`"
            )
        return StreamingContext(self._checked(dynchunktrain_config))

    def encode_chunk(
        self,
        context: StreamingContext,
        chunk: np.ndarray,
        chunk_len: np.ndarray | None = None,
        final: bool = False,
    ) -> list[EncodedChunk]:
        """The frames that these samples [batch, n] settle in each row.

        `chunk_len` is the share of each row that is not padding. `final` ends every row.
        """
        chunk = as_float(chunk)
        if chunk.ndim == 2 and not context.encoder_context:
            spec = self.engine.spec
            context.encoder_context = [self._segmenter(context.config) for _ in chunk]
            context.decoder_context = [GreedyText(self.tokenizer, spec) for _ in chunk]
        segmenters = context.encoder_context
        push_rows(segmenters, chunk, chunk_len, final)
        rounds = []
        while any(segmenter.ready() for segmenter in segmenters):
            rounds.append(advance(self.engine, segmenters))
        return [
            EncodedChunk.of([pieces[row] for pieces in rounds], self.engine.spec)
            for row in range(len(chunk))
        ]

    def decode_chunk(
        self, context: StreamingContext, x: Sequence[EncodedChunk]
    ) -> tuple[list[str], list[list[int]]]:
        """Each row's new text and new tokens."""
        news = [row.extend(frames) for row, frames in zip(context.decoder_context, x, strict=True)]
        return [text for text, _ in news], [tokens for _, tokens in news]

    def transcribe_chunk(
        self,
        context: StreamingContext,
        chunk: np.ndarray,
        chunk_len: np.ndarray | None = None,
        final: bool = False,
    ) -> list[str]:
        """Each row's new text, from samples [batch, n] of any length."""
        return self.decode_chunk(context, self.encode_chunk(context, chunk, chunk_len, final))[0]

    def _partials(self, news: Mapping[Stream, Piece]) -> list[StreamResult | None]:
        return [self._partial(stream.segment) for stream in news]

    def _partial(self, segment: Segment) -> StreamResult | None:
        tokens = segment.best()
        if tokens == (segment.shown or []):
            return None
        segment.shown = tokens
        text = self.tokenizer.decode(tokens)
        return StreamResult(text, False, segment.start, segment.end, tokens.copy())

    def _has_result(self, segment: Segment) -> bool:
        if segment.search is None:
            return segment.has_speech
        return bool(segment.search.best(ended=True)) or segment.shown is not None

    def _finals(self, segments: Sequence[Segment]) -> list[StreamResult]:
        return self.transcriber.finals(segments)
