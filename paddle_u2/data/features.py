"""An utterance's features, computed from its audio or read from a stored matrix."""

import io
from pathlib import Path
from tokenize import TokenError

import numpy as np
import soundfile

from paddle_u2.audio.features import FeatureExtractor
from paddle_u2.audio.kaldi_matrix import read_kaldi_matrix
from paddle_u2.audio.reading import read_audio
from paddle_u2.data.utterance import STORED, Utterance
from paddle_u2.errors import UserError

SAMPLE_RATE = 16000  # of the recordings that we write


def as_wav(samples: np.ndarray) -> bytes:
    """For Python to write, since libsndfile does not say that a disk is full."""
    wav, pcm = io.BytesIO(), np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16)
    soundfile.write(wav, pcm, SAMPLE_RATE, format="WAV")
    return wav.getvalue()


def load_samples(utterance: Utterance, rate: int) -> np.ndarray:
    return read_audio(utterance.source, rate, utterance.start, utterance.end, utterance.member)


def load_features(utterance: Utterance, extractor: FeatureExtractor) -> np.ndarray:
    """float32 [frames, bins]. A stored matrix takes the place of the fbank, not of the CMVN."""
    source = utterance.source
    if not utterance.has_stored_features:
        return extractor(load_samples(utterance, extractor.sample_rate))
    matrix = _read_matrix(source)
    if matrix.ndim != 2 or matrix.dtype.kind != "f" or not np.isfinite(matrix).all():
        raise UserError(f"{source}: features must be finite floats of shape [frames, bins]")
    fbank, cmvn = extractor.fbank, extractor.cmvn
    bins = fbank.n_mels if fbank else len(cmvn.mean) if cmvn else matrix.shape[1]
    if matrix.shape[1] != bins:
        raise UserError(f"{source}: these features have {matrix.shape[1]} bins, not {bins}")
    return extractor.normalize(np.array(matrix, np.float32))


def _read_matrix(source: Path) -> np.ndarray:
    if (stored := STORED.fullmatch(str(source))) and stored["archive"]:
        return read_kaldi_matrix(Path(stored["archive"]), int(stored["offset"]))
    try:
        return np.lib.format.open_memmap(source, "r")
    except OSError as error:
        raise UserError(f"cannot read {source}: {error.strerror}") from None
    except (ValueError, SyntaxError, TokenError):  # its header is Python's syntax
        raise UserError(
            f"cannot read {source}: it is cut off, or not an array of numbers"
        ) from None
