"""Tells a published corpus from a user's own data, and reads either."""

from pathlib import Path

from paddle_u2.data.corpora.aishell import is_aishell, read_aishell
from paddle_u2.data.corpora.an4 import is_an4, read_an4
from paddle_u2.data.corpora.demo import read_demo
from paddle_u2.data.corpora.fillets import is_fillets, read_fillets
from paddle_u2.data.corpora.mustc import is_mustc, read_mustc
from paddle_u2.data.corpora.ted_en_zh import is_ted_en_zh, read_ted_en_zh
from paddle_u2.data.manifest import check_unique_ids, name_unlisted, read_splits
from paddle_u2.data.prepared import AUDIO_FOLDER
from paddle_u2.data.utterance import Splits
from paddle_u2.errors import UserError

DEMO = "demo"


def read_corpus(source: str, output: Path, run_commands: bool, language: str) -> tuple[Splits, str]:
    """Also the unit that suits it. Audio that has to be unpacked goes under `output`."""
    if source == DEMO:
        return read_demo(output), "word"
    if not (path := Path(source)).exists():
        raise UserError(f"{path} does not exist; give a folder, a list of recordings or '{DEMO}'")
    published = [
        (is_an4, lambda path: read_an4(path, output / AUDIO_FOLDER), "word"),
        (is_aishell, read_aishell, "char"),
        (is_fillets, lambda path: read_fillets(path, language), "char"),
        (is_mustc, read_mustc, "char"),
        (is_ted_en_zh, read_ted_en_zh, "char"),
    ]
    for matches, read, unit_type in published:
        if path.is_dir() and matches(path):
            for utterances in (splits := read(path)).values():
                check_unique_ids(utterances)
            return splits, unit_type
    splits = read_splits(path, output / AUDIO_FOLDER if run_commands else None)
    name_unlisted(path, splits)
    return splits, "char"
