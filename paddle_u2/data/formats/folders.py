"""Folders whose transcripts lie beside the recordings."""

import logging
from pathlib import Path

from paddle_u2.audio.folders import is_audio, walk
from paddle_u2.data.formats.lines import is_text, numbered_lines, read_table
from paddle_u2.data.formats.recordings import plain_name
from paddle_u2.data.prepared import is_prepared
from paddle_u2.data.utterance import NO_TRANSCRIPT, Speakers, Utterance
from paddle_u2.text.vocabulary import normalize

TEXT_SUFFIXES = (".txt", ".lab")
MAX_EXAMPLES = 3

log = logging.getLogger(__name__)


def read_folder(root: Path) -> list[Utterance]:
    """Each NAME.wav has a NAME.txt, or as in LibriSpeech a line in its folder's .trans.txt.
    The first folder below `root` is the speaker. With no transcript at all, there are none."""
    utterances, orphans, speakers = [], list[Path](), Speakers()
    for folder, files in walk(root, is_prepared):
        inner, home = folder.relative_to(root).parts, folder.absolute()
        speaker = speakers.first_spelling(normalize(inner[0])) if inner else None
        recordings = [(plain_name(name), home / name) for name in files if is_audio(name)]
        if tables := [folder / name for name in files if name.endswith(".trans.txt")]:
            sources = dict(recordings[::-1])
            for id, (origin, text) in (row for each in tables for row in read_table(each).items()):
                source = sources.get(id) or home / f"{id}.flac"
                reader = home.parent.name  # SPEAKER/CHAPTER/
                utterances.append(Utterance(id, source, normalize(text), reader, origin=origin))
            continue
        names = (name for name in files if name.lower().endswith(TEXT_SUFFIXES))
        texts = {plain_name(name[:-4]): folder / name for name in names}
        if inner or recordings:  # else they are about the corpus
            orphans += (texts[name] for name in sorted(texts.keys() - dict(recordings)))
        for name, source in recordings:
            lines = numbered_lines(texts[name]) if name in texts else ()
            text = normalize(" ".join(line.value for line in lines))
            id, origin = plain_name("/".join([*inner, source.name])), str(texts.get(name, source))
            problem = "" if text else NO_TRANSCRIPT
            if not is_text(id):
                problem = "its name is not UTF-8; rename it"
            utterances.append(Utterance(id, source, text, speaker, origin=origin, problem=problem))
    if not any(each.text for each in utterances):
        return []
    mention("Text files with no recording", orphans)
    return utterances


def mention(what: str, paths: list[Path]) -> None:
    if paths:
        examples = ", ".join(map(str, paths[:MAX_EXAMPLES])) + ", ..." * (len(paths) > MAX_EXAMPLES)
        log.warning("%s: %d (%s)", what, len(paths), examples)
