"""Text to token ids and back, in characters, words or sentencepiece pieces."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from paddle_u2.errors import UserError, suggest
from paddle_u2.files import atomic, write_text
from paddle_u2.text.vocabulary import BLANK, EOS, SPACE, UNK, WENET_EOS, normalize, read_vocabulary

UNIT_TYPES = ("char", "word", "spm")
VOCAB_FILE, SPM_FILE = "vocab.txt", "tokenizer.model"
WORD_START = "▁"
DEFAULT_SPM_SIZE = 5000
MAX_SPM_SENTENCES = 1_000_000


class Tokenizer:
    """Ids always come from `tokens`. A sentencepiece model only cuts text into pieces."""

    def __init__(
        self, unit_type: str, tokens: Sequence[str], spm_model: bytes | None = None
    ) -> None:
        if unit_type not in UNIT_TYPES:
            raise UserError(f"unknown unit_type '{unit_type}'; {suggest(unit_type, UNIT_TYPES)}")
        self.unit_type = unit_type
        self.tokens = list(tokens)
        self._spm_model = spm_model
        self._ids = {token: id for id, token in enumerate(self.tokens)}
        self.eos = self._ids[EOS if EOS in self._ids else WENET_EOS]
        self.unk = self._ids.get(UNK)
        # Text that spells one of these must not end a hypothesis or put a blank in a target.
        for reserved in (BLANK, EOS, WENET_EOS):
            self._ids.pop(reserved, None)

    @classmethod
    def load(
        cls, unit_type: str, vocab_path: str | Path, spm_model_path: str | Path | None = None
    ) -> "Tokenizer":
        """Without its model, a sentencepiece tokenizer can still decode."""
        spm_model = None
        if unit_type == "spm" and spm_model_path is not None:
            try:
                spm_model = Path(spm_model_path).read_bytes()
            except OSError as error:
                raise UserError(f"cannot read {spm_model_path}: {error.strerror}") from None
        return cls(unit_type, read_vocabulary(Path(vocab_path)), spm_model)

    @classmethod
    def from_texts(
        cls, unit_type: str, texts: Sequence[str], vocab_size: int | None = None
    ) -> "Tokenizer":
        """At most `vocab_size` tokens, the special ones included; the commonest are kept."""
        special = [BLANK, UNK, EOS]
        if vocab_size is not None and vocab_size <= len(special):
            raise UserError(f"vocab_size must be above {len(special)}, not {vocab_size}")
        spm_model = None
        if unit_type == "spm":
            # The model counts its <unk>, but neither our blank nor our eos.
            spm_model = _train_spm(texts, (vocab_size or DEFAULT_SPM_SIZE) - 2)
        cutter = cls(unit_type, special, spm_model)
        if spm_model:
            units = [cutter._spm.id_to_piece(id) for id in range(1, len(cutter._spm))]
        else:
            counts = Counter(unit for text in texts for unit in cutter.tokenize(text))
            units = [unit for unit, _ in counts.most_common() if unit not in (*special, WENET_EOS)]
        kept = units[: vocab_size and vocab_size - len(special)]
        return cls(unit_type, [BLANK, UNK, *sorted(kept), EOS], spm_model)

    def save(self, folder: Path) -> None:
        write_text(folder / VOCAB_FILE, "".join(f"{token}\n" for token in self.tokens))
        if self._spm_model:
            with atomic(folder / SPM_FILE) as draft:
                draft.write_bytes(self._spm_model)

    def __len__(self) -> int:
        return len(self.tokens)

    def tokenize(self, text: str) -> list[str]:
        """The units of a text, whether or not the vocabulary has them."""
        text = normalize(text)
        if self.unit_type == "word":
            return text.split()
        if self.unit_type == "spm":
            return self._spm.encode(text, out_type=str)
        space = WORD_START if WORD_START in self._ids and SPACE not in self._ids else SPACE
        return [space if character == " " else character for character in text]

    def encode(self, text: str) -> list[int]:
        ids = []
        for unit in self.tokenize(text):
            if (id := self._ids.get(unit, self.unk)) is None:
                raise UserError(f"the vocabulary has neither '{unit}' nor {UNK}; add one of them")
            ids.append(id)
        return ids

    def decode(self, ids: Iterable[int]) -> str:
        """The text up to the first eos. More ids only ever append to it."""
        spelt = bytearray()
        for id in ids:
            if id == self.eos:
                break
            spelt += self.spellings[id]
        # Byte pieces may stop inside a character, which is then held back.
        text, _ = codecs.utf_8_decode(spelt, "replace", False)
        return " ".join(text.split())

    @cached_property
    def spellings(self) -> list[bytes]:
        """What each token adds to a text, in UTF-8."""

        def spell(token: str) -> bytes:
            if token == BLANK:
                return b""
            if self.unit_type == "word":
                return f" {token}".encode()
            if byte := re.fullmatch(r"<0x([0-9A-F]{2})>", token):
                return bytes.fromhex(byte[1])
            return token.replace(SPACE, " ").replace(WORD_START, " ").encode()

        return [spell(token) for token in self.tokens]

    @cached_property
    def _spm(self) -> Any:
        import sentencepiece

        if not self._spm_model:
            raise UserError("unit_type spm needs a sentencepiece model; set spm_model_prefix")
        try:
            return sentencepiece.SentencePieceProcessor(model_proto=self._spm_model)
        except RuntimeError:
            raise UserError("the sentencepiece model is damaged; check spm_model_prefix") from None


def _train_spm(texts: Sequence[str], size: int) -> bytes:
    import sentencepiece

    sentences = [normalize(text) for text in texts[:: len(texts) // MAX_SPM_SENTENCES + 1]]
    needed = len({WORD_START, UNK}.union(*sentences) - {" "})
    if size < needed:
        raise UserError(f"vocab_size must be at least {needed + 2} to hold every character")
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=model,
        vocab_size=size,
        hard_vocab_limit=False,  # little text gives fewer pieces
        character_coverage=1.0,
        normalization_rule_name="identity",  # so that decoding gives the text back
        max_sentence_length=1 << 20,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,  # the same text then gives the same model
        minloglevel=2,
    )
    return model.getvalue()
