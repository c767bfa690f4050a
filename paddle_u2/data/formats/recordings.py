"""Finds the recordings that a list names."""

import os
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from paddle_u2.audio.folders import AUDIO_SUFFIXES, find_recordings, is_audio
from paddle_u2.data.prepared import is_prepared
from paddle_u2.data.utterance import STORED
from paddle_u2.errors import UserError
from paddle_u2.files import spellings

NAMES_AHEAD = 100  # so that a missing first recording is looked for where the others are


def plain_name(name: str) -> str:
    """The same on every system, and without the suffix of a recording."""
    name = unicodedata.normalize("NFC", name).replace("\\", "/")
    return name.rpartition(".")[0] if is_audio(name) else name


class Finder:
    """Turns the names in one list into absolute paths. The first name that exists anywhere
    decides from which folder all of them start."""

    def __init__(self, list_path: Path, first_names: Iterable[str] = ()) -> None:
        self.folder = list_path.absolute().parent
        self.base: Path | None = None
        # Common Voice and LJSpeech name their clips alone.
        self.own = [self.folder, *filter(Path.is_dir, map(self.folder.joinpath, ("clips", "wavs")))]
        # Recipes write paths from the folder above, or from wherever they run.
        self.outer = [self.folder.resolve().parent, Path.cwd()]
        with suppress(UserError):  # raised again for that name, when its line is known
            relative = (name for name in first_names if not name.startswith("/"))
            self.base = next(filter(None, map(self._find_base, relative)), None)

    def __call__(self, name: str) -> Path:
        """A recording that is nowhere shows when it is loaded."""
        if not name.isascii() and sys.getfilesystemencoding() == "ascii":
            raise UserError("this locale allows only ASCII in paths; set LC_ALL=C.UTF-8")
        if not (self.base or name.startswith("/")):
            self.base = self._find_base(name)
            if not self.base and (found := self._by_name.get(plain_name(name))):
                return _only(name, [each for each in found if each.name == name] or found)
        base = self.base or self.folder
        # Most names can be spelt in one way only, and a look at the disk may be slow.
        is_sure = name.isascii() and "\\" not in name and (is_audio(name) or STORED.fullmatch(name))
        return base / (name if is_sure else _spelling(base, name) or name.replace("\\", "/"))

    def _find_base(self, name: str) -> Path | None:
        name = stored["archive"] or name if (stored := STORED.fullmatch(name)) else name
        found = {base: spelt for base in self.own + self.outer if (spelt := _spelling(base, name))}
        if found.keys().isdisjoint(self.own) and len(found) > 1:
            _only(name, [base / spelt for base, spelt in found.items()])
        return next(iter(found), None)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in find_recordings(self.folder, is_prepared):
            found[plain_name(path.name)].append(path)
        return found


def _spelling(base: Path, name: str) -> str | None:
    """As the disk has it. macOS decomposes accents, Windows writes \\, and people omit suffixes."""
    forms = dict.fromkeys([name, *spellings(name.replace("\\", "/"))])
    suffixes = ("",) if is_audio(name) else ("", *AUDIO_SUFFIXES, ".WAV")
    names = (form + suffix for form in forms for suffix in suffixes)
    return next((each for each in names if os.path.isfile(os.path.join(base, each))), None)  # noqa: PTH113, PTH118


def _only(name: str, paths: list[Path]) -> Path:
    for other in paths[1:]:
        if other.resolve() != paths[0].resolve():
            raise UserError(f"{name} could be {paths[0]} or {other}; write its whole path")
    return paths[0]
