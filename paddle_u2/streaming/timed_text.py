"""Results and timed words as JSON, CTM and Praat's TextGrid."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from paddle_u2.streaming.results import StreamResult, TranslationResult, Word
from paddle_u2.text.words import join_words


def json_line(path: str, results: Iterable[StreamResult]) -> Iterator[str]:
    """One object, in parts, and nothing if the results fail. Until then they wait on the disk."""
    texts: list[str] = []
    with tempfile.SpooledTemporaryFile(1 << 20, "w+", encoding="utf-8") as segments:
        for each in results:
            if each.is_final and (each.text or each.words):
                segments.write((", " if texts else "") + _dumps(_segment(each)))
                texts.append(each.text)
        yield (
            _dumps({"path": path, "text": join_words([*filter(None, texts)])})[:-1]
            + ', "segments": ['
        )
        segments.seek(0)
        yield from iter(lambda: segments.read(1 << 16), "")
    yield "]}\n"


def _segment(result: StreamResult) -> dict[str, Any]:
    start, end = result.spoken_span
    segment: dict[str, Any] = {"start": round(start, 3), "end": round(end, 3), "text": result.text}
    if isinstance(result, TranslationResult):
        segment["transcript"] = result.transcript
    return segment | {"words": [vars(word) for word in result.words]}


def _dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def ctm(name: str, words: Iterable[Word]) -> Iterator[str]:
    """NIST's form, whose fields cannot hold spaces."""
    for each in words:
        name, word = (re.sub(r"\s", "_", text) for text in (name, each.word))
        times = f"{each.start:.3f} {each.end - each.start:.3f}"
        yield f"{name} 1 {times} {word} {each.confidence:.3f}\n"


def textgrid(words: Sequence[Word], duration: float) -> Iterator[str]:
    """One tier. Praat wants intervals that cover all the time, none of them empty."""
    intervals, reached = [], 0.0
    for each in (word for word in words if word.start < word.end):
        if each.start > reached:
            intervals.append((reached, each.start, ""))
        reached = each.end
        intervals.append((each.start, each.end, each.word.replace('"', '""')))
    if duration > reached:
        intervals.append((reached, duration, ""))
    end = intervals[-1][1]
    yield (
        f'File type = "ooTextFile"\nObject class = "TextGrid"\n\nxmin = 0\nxmax = {end}\n'
        "tiers? <exists>\nsize = 1\nitem []:\n    item [1]:\n"
        '        class = "IntervalTier"\n        name = "words"\n'
        f"        xmin = 0\n        xmax = {end}\n        intervals: size = {len(intervals)}\n"
    )
    for number, (start, stop, text) in enumerate(intervals, 1):
        yield (
            f"        intervals [{number}]:\n            xmin = {start}\n"
            f'            xmax = {stop}\n            text = "{text}"\n'
        )
