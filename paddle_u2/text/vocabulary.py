"""Vocabulary files: PaddleSpeech's token a line, and the `token id` lines of WeNet and Kaldi."""

import re
import unicodedata
from pathlib import Path

from paddle_u2.errors import UserError
from paddle_u2.files import read_text

BLANK, UNK, EOS, SPACE = "<blank>", "<unk>", "<eos>", "<space>"
WENET_EOS = "<sos/eos>"
MAX_VOCABULARY_BYTES = 1 << 25  # two million words


def normalize(text: str) -> str:
    """Composed accents, and single spaces between words."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def read_vocabulary(path: Path) -> list[str]:
    """Tokens by id. As in PaddleSpeech, a missing blank goes first and a missing eos last."""
    # Not str.split: a wide or no-break space can be a token.
    lines = unicodedata.normalize("NFC", read_text(path, MAX_VOCABULARY_BYTES)).split("\n")
    if damaged := [number for number, line in enumerate(lines, 1) if "\0" in line]:
        raise UserError(f"{path}:{damaged[0]}: this is not UTF-8 text; save it as UTF-8")
    rows = [fields for line in lines if (fields := re.findall(r"[^ \t]+", line))]
    if not rows:
        raise UserError(f"{path}: the vocabulary is empty")
    numbered = {row[1]: row[0] for row in rows if len(row) == 2}
    first = 0 if "0" in numbered else 1
    ids = [str(first + index) for index in range(len(rows))]
    # A second column that does not number the rows holds something else, such as counts.
    tokens = [numbered[id] for id in ids] if numbered.keys() == set(ids) else [r[0] for r in rows]
    if BLANK not in tokens:
        tokens.insert(0, BLANK)
    if tokens[0] != BLANK:
        raise UserError(f"{path}: {BLANK} must have id 0, not {tokens.index(BLANK)}")
    if EOS not in tokens and WENET_EOS not in tokens:
        tokens.append(EOS)
    return tokens
