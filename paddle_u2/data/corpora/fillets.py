"""The acted dialogue of the game Fish Fillets NG, with its English subtitles as translations."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from paddle_u2.data.corpora.spoken_text import as_spoken
from paddle_u2.data.utterance import Splits, Utterance
from paddle_u2.errors import UserError
from paddle_u2.files import read_text

STRING = r'\s*"((?:[^"\\]|\\.)*)"\s*'
DIALOGUE = re.compile(rf"dialogId\({STRING},{STRING},{STRING}\)\s*dialogStr\({STRING}\)")
NOT_AS_SPOKEN = re.compile(r"%\d|[\u0400-\u04ff]")  # the game fills in a number; stray Russian
SPLIT_OF_A_TENTH = ("test", "dev", *["train"] * 8)


def is_fillets(folder: Path) -> bool:
    return any(folder.glob("script/*/dialogs_en.lua"))


def read_fillets(folder: Path, language: str) -> Splits:
    """A level's name decides its split, so it is the same in every language."""
    splits: Splits = {}
    for level in sorted(folder.absolute().glob("sound/*")):
        split = SPLIT_OF_A_TENTH[zlib.crc32(level.name.encode()) % len(SPLIT_OF_A_TENTH)]
        clips = {path.stem: path for path in level.glob(f"**/{language}/*.ogg")}
        for script in sorted((folder / "script" / level.name).glob(f"*dialogs_{language}.lua")):
            splits.setdefault(split, []).extend(_read_script(script, clips))
    if not any(splits.values()):
        raise UserError(f"{folder} has no speech in '{language}'; add fillets-ng-data-{language}")
    return splits


def _read_script(script: Path, clips: dict[str, Path]) -> Iterator[Utterance]:
    for name, font, english, spoken in DIALOGUE.findall(read_text(script)):
        text, translation = as_spoken(spoken), as_spoken(english)
        if name in clips and text and translation and not NOT_AS_SPOKEN.search(spoken):
            id, role = f"{script.parent.name}-{name}", font.removeprefix("font_")
            yield Utterance(
                id, clips[name], text, role, translation=translation, origin=str(script)
            )
