"""Measures long recordings, word times and confidence on AN4.

    python tools/measure_recordings.py MODEL MANIFEST

Word boundaries are known where an utterance is a single word: it is cut down to its sound by a
rule on the waveform, and the words are joined with gaps of faint noise.
"""

import sys

import kaldialign
import numpy as np

from paddle_u2 import StreamingASR
from paddle_u2.audio.reading import read_audio
from paddle_u2.data.manifest import read_manifest
from paddle_u2.search.recognize import recognize

RATE = 16000
FAINT = 10 / 32768


def join(clips, shortest_gap, longest_gap, seed=0):
    """The recording, and each clip's start and end in it."""
    rng, parts, spans, length = np.random.default_rng(seed), [], [], 0
    for clip in [*clips, np.empty(0)]:
        gap = rng.normal(0, FAINT, int(rng.uniform(shortest_gap, longest_gap) * RATE))
        parts += [gap, clip]
        spans.append((length + len(gap), length := length + len(gap) + len(clip)))
    return np.concatenate(parts).astype(np.float32), np.array(spans[:-1]) / RATE


def trim(clip):
    """From the first to the last 10 ms within 30 dB of the loudest, after pre-emphasis."""
    emphasised = np.append(0, clip[1:] - 0.97 * clip[:-1])
    power = (emphasised[: len(clip) // 160 * 160].reshape(-1, 160) ** 2).mean(axis=1)
    loud = np.flatnonzero(power > max(power.max() / 1000, 4 * np.percentile(power, 10)))
    # A click or a breath, over 150 ms from the word, is no part of it.
    groups = np.split(loud, np.flatnonzero(np.diff(loud) > 15) + 1)
    word = max(groups, key=lambda group: power[group].sum())
    return clip[160 * word[0] : 160 * (word[-1] + 1)]


def pair_words(reference, words):
    """For each of `words`, the place of the reference word that it equals, or None."""
    places, place = [], 0
    for wanted, heard in kaldialign.align(reference, [each.word for each in words], "*"):
        if heard != "*":
            places.append(place if wanted == heard else None)
        place += wanted != "*"
    return places


def error_rate(references, hypotheses):
    pairs = zip(references, hypotheses, strict=True)
    errors = sum(kaldialign.edit_distance(a.split(), b.split())["total"] for a, b in pairs)
    return 100 * errors / sum(len(each.split()) for each in references)


def words_of(results):
    return [word for result in results for word in result.words]


def long_file(asr, texts, clips, gaps=(1, 4), seed=0):
    """WER one at a time, WER joined, and the share of words that lie inside their utterance."""
    alone = recognize(asr.engine, [asr.features(each) for each in clips], asr.settings)
    samples, spans = join(clips, *gaps, seed)
    words = words_of(asr.decode_blocks([samples]))
    owners = [row for row, text in enumerate(texts) for _ in text.split()]
    inside = []
    for word, place in zip(words, pair_words(" ".join(texts).split(), words), strict=True):
        own = spans if place is None else spans[owners[place]][None]  # a wrong word may be in any
        inside.append(((own[:, 0] <= word.start) & (word.end <= own[:, 1])).any())
    return (
        error_rate(texts, map(asr.tokenizer.decode, alone)),
        error_rate([" ".join(texts)], [" ".join(each.word for each in words)]),
        100 * np.mean(inside),
    )


def boundary_errors(transcribe, texts, clips, gaps):
    """In ms, of the starts and ends of the words that come out right, in five orders."""
    singles = [
        (text, trim(clip)) for text, clip in zip(texts, clips, strict=True) if " " not in text
    ]
    errors = []
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(len(singles))
        samples, spans = join([singles[each][1] for each in order], *gaps, seed)
        reference = [singles[each][0] for each in order]
        words = transcribe(samples, reference)
        for word, place in zip(words, pair_words(reference, words), strict=True):
            if place is not None:
                errors += (1000 * abs(spans[place] - (word.start, word.end))).tolist()
    return np.array(errors), 10 * len(singles)


def confidence_area(transcribe, texts, clips):
    """The area under the ROC curve: how often a right word is surer than a wrong one."""
    right, wrong = [], []
    for text, clip in zip(texts, clips, strict=True):
        words = transcribe(clip, text.split())
        for word, place in zip(words, pair_words(text.split(), words), strict=True):
            (wrong if place is None else right).append(word.confidence)
    return (1 + np.sign(np.subtract.outer(right, wrong)).mean()) / 2, len(right), len(wrong)


def main(model, manifest):
    asr = StreamingASR.from_pretrained(model, num_threads=1)
    utterances = read_manifest(manifest)
    texts = [each.text for each in utterances]
    clips = [read_audio(each.source, RATE) for each in utterances]
    # Joining moves an utterance against the frames, and that alone changes a weak model's words.
    for cut_ms in range(5, 40, 5):
        features = [asr.features(each[cut_ms * RATE // 1000 :]) for each in clips]
        heard = map(asr.tokenizer.decode, recognize(asr.engine, features, asr.settings))
        print(f"alone, less the first {cut_ms} ms: WER {error_rate(texts, heard):.2f}")
    for gaps, seed in [*(((1, 4), seed) for seed in range(5)), ((0, 0), 0)]:
        figures = long_file(asr, texts, clips, gaps, seed)
        print("gaps {}: WER {:.2f} alone, {:.2f} joined; {:.1f}% inside".format(gaps, *figures))
    ways = {
        "file": lambda samples, text: words_of(asr.decode_blocks([samples])),
        "stream": lambda samples, text: words_of(asr.stream().follow([samples])),
    }
    for name, transcribe in ways.items():
        area, right, wrong = confidence_area(transcribe, texts, clips)
        print(f"{name}: confidence AUC {area:.3f}, of {right} right and {wrong} wrong words")
    ways["align"] = lambda samples, text: asr.align_blocks([samples], " ".join(text))
    for name, transcribe in ways.items():
        for gaps in (0, 0), (0, 0.5), (0.5, 2):
            errors, total = boundary_errors(transcribe, texts, clips, gaps)
            median, high = np.percentile(errors, [50, 90])
            print(f"{name}, gaps {gaps}: {len(errors)} of {total} boundaries,", end=" ")
            print(f"median {median:.0f} ms, 90% {high:.0f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
