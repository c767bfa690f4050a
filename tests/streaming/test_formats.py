"""What we write, as other programs' parsers read it."""

import io
import itertools
import json

import pytest
import srt
import webvtt
from hypothesis import given
from hypothesis import strategies as st
from praatio import textgrid as praat

from paddle_u2.streaming import timed_text
from paddle_u2.streaming.results import StreamResult, TranslationResult, Word
from paddle_u2.streaming.subtitles import make_cues, subtitles
from paddle_u2.text.words import join_words


def final(texts, lengths, gaps, start=0.0):
    words = []
    for text, length, gap in zip(texts, lengths, gaps, strict=False):
        words.append(Word(text, round(start + gap, 3), start := round(start + gap + length, 3), 1))
    return StreamResult(join_words(texts), True, words[0].start, start, [], words=words)


def evenly(*texts, start=0.0):
    return final(texts, itertools.repeat(0.3), itertools.repeat(0), start)


rows = st.tuples(
    st.text("abé.", min_size=1, max_size=14) | st.sampled_from("你好。"),
    st.floats(0.02, 0.9),
    st.sampled_from([0, 0, 0, 0.1, 0.6, 3]),
)


@given(st.lists(rows, min_size=1, max_size=150))
def test_cues_hold_every_word_and_can_be_read(rows):
    result = final(*zip(*rows, strict=True), start=3590)
    cues = list(srt.parse("".join(subtitles([result], "srt"))))
    assert join_words([x for cue in cues for x in cue.content.split("\n")]) == result.text
    assert [cue.index for cue in cues] == list(range(1, len(cues) + 1))
    assert all(one.end <= other.start for one, other in itertools.pairwise(cues))
    assert cues[0].start.total_seconds() == pytest.approx(result.start)
    for cue in cues:
        lines = cue.content.split("\n")
        assert (
            len(lines) <= 2
            and max(len(line.encode("gbk")) - line.count("é") for line in lines) <= 42
        )
        assert 0 < (cue.end - cue.start).total_seconds() <= 7.201
    captions = webvtt.from_buffer(io.StringIO("".join(subtitles([result], "vtt"))))
    assert [each.text for each in captions] == [cue.content for cue in cues]


def test_a_cue_ends_with_its_sentence_and_does_not_last_through_a_pause():
    result = evenly(*["word"] * 9, "end.", *["word"] * 14)
    assert next(make_cues([result])).lines[-1].endswith("end.")
    apart = final(["a", "b"], [0.3, 0.3], [0, 5])
    assert [(cue.start, cue.end) for cue in make_cues([apart])] == [(0, 1), (5.3, 6.3)]


def test_a_translation_is_spread_over_its_speech():
    heard = [Word("x", 2, 3, 1), Word("y", 11, 12, 1)]
    result = TranslationResult("eins zwei drei vier", True, 0, 20, [], "x y", words=heard)
    first, second = make_cues([result])
    assert (first.lines, second.lines) == (["eins zwei"], ["drei vier"])
    assert (first.start, second.end) == (2, pytest.approx(12.2))


def test_text_stays_text(tmp_path):
    result = evenly("<unk>", "a&b", "-->", '"hi"', "{\\an8}", start=0.5)
    assert "&lt;unk&gt; a&amp;b --&gt;" in "".join(subtitles([result], "vtt"))
    [cue] = srt.parse("".join(subtitles([result], "srt")))
    assert not set("<>{}") & set(cue.content)

    (tmp_path / "a.TextGrid").write_text("".join(timed_text.textgrid(result.words, 3.0)))
    tier = praat.openTextgrid(str(tmp_path / "a.TextGrid"), True, "error").getTier("words")
    words = [(each.start, each.end, each.word) for each in result.words]
    assert list(map(tuple, tier.entries)) == [(0, 0.5, ""), *words, (2, 3, "")]

    assert next(timed_text.ctm("my talk", result.words)) == "my_talk 1 0.500 0.300 <unk> 1.000\n"
    line = json.loads("".join(timed_text.json_line('a"b', [result, result])))
    assert (line["path"], line["text"]) == ('a"b', f"{result.text} {result.text}")
    assert line["segments"][1]["words"][3] == vars(result.words[3])
