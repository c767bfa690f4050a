"""A segment's transcript: the search that starts it, and the second pass and words that end it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from paddle_u2.config.decoding import DecodeSettings
from paddle_u2.engines.loading import LoadedModel
from paddle_u2.search.alignment import Posteriors, align, frames_needed
from paddle_u2.search.attention_beam import search_decoder
from paddle_u2.search.bias import Bias, with_hotwords
from paddle_u2.search.passes import check_settings, second_pass, start_first_pass
from paddle_u2.streaming.loudness import Loudness
from paddle_u2.streaming.results import StreamResult, Word
from paddle_u2.streaming.stream import Segment
from paddle_u2.streaming.word_times import Clock, time_words
from paddle_u2.text.words import spelt_words

Hotwords = Sequence[str | tuple[str, float]]  # phrases, perhaps with weights


class Transcriber:
    def __init__(self, model: LoadedModel, settings: DecodeSettings) -> None:
        self._engine, self._settings = model.engine, settings
        self._tokenizer, self._features = model.bundle.tokenizer, model.bundle.features
        spec = self._engine.spec
        check_settings(spec, settings)
        self._bias = Bias.from_settings(settings, self._tokenizer)
        self.clock = Clock(
            self._features.get_filter_properties(), spec.front_end, self._features.sample_rate
        )
        # Attention search has no first pass to show, so streams rescore in its place.
        self._live_settings = settings
        if settings.decoding_method == "attention" and spec.has_ctc:
            self._live_settings = replace(settings, decoding_method="attention_rescoring")

    def segment_starter(self, hotwords: Hotwords, live: bool) -> Callable[[], Segment]:
        spec, settings = self._engine.spec, self._live_settings if live else self._settings
        check_settings(spec, settings)
        bias = with_hotwords(self._bias, hotwords, settings, self._tokenizer)
        if settings.decoding_method == "attention":
            return lambda: Segment(None)
        return lambda: Segment(start_first_pass(spec, settings, bias))

    def finals(self, segments: Sequence[Segment]) -> list[StreamResult]:
        hidden = {each: np.concatenate(each.hidden) for each in segments}
        found = {
            each: second_pass(self._engine, each.search, hidden[each], self._live_settings)
            for each in segments
            if each.search
        }
        if rest := [each for each in segments if not each.search]:
            searched = search_decoder(self._engine, [hidden[each] for each in rest], self._settings)
            found.update(zip(rest, searched, strict=True))
        return [self._final(each, found[each]) for each in segments]

    def _final(self, segment: Segment, tokens: list[int]) -> StreamResult:
        text, words = self._tokenizer.decode(tokens), self._words(segment, tokens)
        return StreamResult(text, True, segment.start, segment.end, tokens, words=words)

    def _words(self, segment: Segment, tokens: list[int]) -> list[Word]:
        posteriors, labels = Posteriors.join(segment.posteriors), np.array(tokens)
        # Attention search can repeat itself for longer than CTC has frames.
        if not (self._engine.spec.has_ctc and 0 < frames_needed(labels) <= len(posteriors)):
            return []
        loudness = segment.loudness or Loudness.of(
            np.concatenate(segment.features), self._features.cmvn, self.clock.hop
        )
        words = spelt_words(self._tokenizer, tokens)
        return time_words(words, align(posteriors, labels), loudness, segment.start, self.clock)
