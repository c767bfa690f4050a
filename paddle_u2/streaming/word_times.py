"""When words are spoken, and how sure the model is of them.

CTC marks a token by a spike, somewhere inside its sound. Each word is widened from its spikes
until it meets a pause, or the dip in loudness that parts it from its neighbour.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paddle_u2.filter_analysis import FilterProperties
from paddle_u2.search.alignment import Alignment
from paddle_u2.streaming.loudness import Loudness, around, runs
from paddle_u2.streaming.results import Word

PAUSE_SECONDS = 0.2  # a shorter silence may be a plosive within a word
STRAY_SECONDS = 0.2  # how far outside its sound a spike may fall
REACH_SECONDS = 0.5  # the most that a word is widened by, on each side
DIP_SECONDS = 0.16  # a dip is judged over this long, so that a plosive counts for less
OFF_CENTRE_DB = 50  # how much deeper a dip must be at a spike than midway between two


@dataclass(frozen=True)
class Clock:
    fbank: FilterProperties
    front_end: FilterProperties
    sample_rate: int

    @property
    def hop(self) -> float:
        return self.fbank.stride / self.sample_rate

    def feature_frames(self, encoder_frames: np.ndarray) -> np.ndarray:
        """The middle of what each encoder frame reads."""
        return encoder_frames * self.front_end.stride + round(_middle(self.front_end))

    def seconds(self, feature_frame: int) -> float:
        """The time midway between this frame and the one before."""
        return max((feature_frame - 0.5) * self.hop + _middle(self.fbank) / self.sample_rate, 0)


def _middle(properties: FilterProperties) -> float:
    return (properties.get_effective_size() - 1) / 2 - properties.left_padding


def time_words(
    words: Sequence[tuple[str, int, int]],
    alignment: Alignment,
    loudness: Loudness,
    start: float,
    clock: Clock,
) -> list[Word]:
    """`words` have the places of their first and last token. The audio begins at `start`."""
    if not words:
        return []
    # Words that share a token, as the Chinese characters of one piece do, share its time evenly.
    places = np.array([each[1:] for each in words])
    groups = np.split(places, np.flatnonzero(places[1:, 0] > places[:-1, 1]) + 1)
    spans = alignment.spans
    spikes = np.array([(spans[each[0, 0], 0], spans[each[-1, 1], 1] - 1) for each in groups])
    length = len(loudness.loud)
    widened = _widen(clock.feature_frames(spikes).clip(0, length - 1), loudness, clock.hop)
    shares = [
        [begin + (stop - begin) * part // len(group) for part in (number, number + 1)]
        for group, (begin, stop) in zip(groups, widened, strict=True)
        for number in range(len(group))
    ]
    edges = _with_a_frame_each(np.array(shares), length).tolist()
    # A word is as sure as its least sure token.
    sureness = np.exp(alignment.peaks).tolist()
    return [
        Word(
            word,
            round(start + clock.seconds(edge[0]), 3),
            round(start + clock.seconds(edge[1]), 3),
            round(min(sureness[first : last + 1]), 3),
        )
        for (word, first, last), edge in zip(words, edges, strict=True)
    ]


def _with_a_frame_each(edges: np.ndarray, length: int) -> np.ndarray:
    """Push crowded words [words, 2] apart, within `length` if they fit."""
    least = (np.arange(edges.size) + 1) // 2
    slack = np.maximum.accumulate(edges.ravel() - least).clip(0, max(length - len(edges), 0))
    return (slack + least).reshape(-1, 2)


def _widen(spikes: np.ndarray, loudness: Loudness, hop: float) -> list[list[int]]:
    """From each word's first and last spike [words, 2] to its start and stop, in feature frames."""
    pause, stray, reach = (round(x / hop) for x in (PAUSE_SECONDS, STRAY_SECONDS, REACH_SECONDS))
    # A frame is loud as soon as its window touches a sound, so the outer ones are not counted.
    sound = around(loudness.loud, 1).min(axis=1)
    levels = around(loudness.decibels, round(DIP_SECONDS / 2 / hop)).mean(axis=1)
    middles = spikes.sum(axis=1) // 2
    # Where loudness shows nothing, as in heavy noise, the spikes are all there is.
    for first, last in spikes[~around(sound, stray)[middles].any(axis=1)].tolist():
        sound[max(first - stray // 2, 0) : last + stray // 2 + 1] = True
    sounds = runs(sound)
    apart = sounds[1:, 0] - sounds[:-1, 1] >= pause
    phrases = np.stack([sounds[np.r_[True, apart], 0], sounds[np.r_[apart, True], 1]], axis=1)
    own = phrases[np.searchsorted((phrases[1:, 0] + phrases[:-1, 1]) // 2, middles)]
    spikes = spikes.clip(own[:, :1], own[:, 1:] - 1)
    edges = np.stack([spikes[:, 0] - reach, spikes[:, 1] + 1 + reach], axis=1)
    edges = edges.clip(own[:, :1], own[:, 1:]).tolist()

    for word in range(1, len(edges)):
        before, after = edges[word - 1], edges[word]
        if before[1] <= after[0]:
            continue
        first, last = spikes.item(word - 1, 1), spikes.item(word, 0)
        if last <= first:  # both have strayed from the same end of a sound
            before[1] = after[0] = first
            continue
        off_centre = np.linspace(-1, 1, last - first) ** 2
        dip = first + 1 + int((levels[first + 1 : last + 1] + OFF_CENTRE_DB * off_centre).argmin())
        before[1] = after[0] = dip
        while before[1] > first + 1 and not sound[before[1] - 1]:
            before[1] -= 1
        while after[0] < last and not sound[after[0]]:
            after[0] += 1
    return edges
