"""Opens files, pipes and addresses, each with the decoder that reads it best."""

import io
import os
import re
import struct
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np
import soundfile

from paddle_u2.audio.member import Member, MemberFile
from paddle_u2.audio.sound import UNKNOWN_SIZE, Sound, check_length
from paddle_u2.errors import UserError

BLOCK_FRAMES = 1 << 16
HEADER_BYTES = 1024
UNKNOWN_FRAMES = (1 << 63) - 1
# Not MP3: libsndfile stops at its own guess of the length.
SOUNDFILE_MARKS = (b"RIFF", b"RF64", b"fLaC", b"OggS", b"NIST", b"FORM")
WAV_HEADER = struct.Struct("<4s4x8sIHHI6xH")


@contextmanager
def open_file(
    source: Path | IO[bytes], start: float = 0.0, member: Member | None = None
) -> Iterator[Sound]:
    """The blocks begin at `start` seconds. An open file stays open."""
    with ExitStack() as stack:
        if isinstance(source, Path):
            source = stack.enter_context(source.open("rb", buffering=0))
        source.flush()
        descriptor = source.fileno()
        # Nameless, so that content alone decides.
        file: io.RawIOBase = io.FileIO(descriptor, closefd=False)
        if not file.seekable():
            yield stack.enter_context(open_pipe(descriptor, start))
            return
        if member:
            file = MemberFile(file, member)
        file.seek(0)
        head = file.read(HEADER_BYTES) or b""
        file.seek(0)
        if head.startswith(SOUNDFILE_MARKS) and (sound := _soundfile(stack, file, head, start)):
            yield sound
        else:
            file.seek(0)
            yield stack.enter_context(_ffmpeg(file, start))


def open_address(address: str) -> AbstractContextManager[Sound]:
    return _ffmpeg(address, 0.0)


def open_pipe(descriptor: int, start: float = 0.0) -> AbstractContextManager[Sound]:
    pipe = _Pipe(descriptor)
    head = pipe.read_exactly(WAV_HEADER.size)
    riff, wave, size, tag, channels, rate, bits = WAV_HEADER.unpack(head.ljust(WAV_HEADER.size))
    is_pcm16 = (riff, wave, size, tag, bits) == (b"RIFF", b"WAVEfmt ", 16, 1, 16)
    # FFmpeg would wait for two seconds of a microphone's WAV, to see whether it hides Dolby.
    if is_pcm16 and channels and not start:
        return nullcontext(Sound(rate, None, _live_wav(pipe, channels)))
    pipe.unread = head
    return _ffmpeg(pipe, start)


def _ffmpeg(source: Any, start: float) -> AbstractContextManager[Sound]:
    from paddle_u2.audio.ffmpeg import open_container  # slow to import

    return open_container(source, start)


def _soundfile(stack: ExitStack, file: io.RawIOBase, head: bytes, start: float) -> Sound | None:
    """None if libsndfile lacks the codec, or the header has no length."""
    source = file if isinstance(file, MemberFile) else os.dup(file.fileno())
    try:
        reader = stack.enter_context(soundfile.SoundFile(source))
    except soundfile.LibsndfileError:
        return None
    # libsndfile reads what is left of a cut-off file, and says so only in its log.
    log = reader.extra_info
    sizes = re.search(r"(?:data|SSND) *: (\d+) \(should be (\d+)\)", log)
    if (sizes and int(sizes[2]) + 1 < int(sizes[1]) < UNKNOWN_SIZE) or (
        "lacks an end-of-stream" in log and "Junk after the last page" in log
    ):
        raise UserError("it is cut off; copy it again")
    if reader.frames in (0, UNKNOWN_FRAMES):
        return None
    sphere = re.match(rb"(?s)NIST.*?sample_count -i (\d+)", head)
    rate = reader.samplerate
    duration = (int(sphere[1]) if sphere else reader.frames) / rate

    def blocks() -> Iterator[np.ndarray]:
        try:
            if start:
                reader.seek(min(round(start * rate), reader.frames))
            while len(block := reader.read(BLOCK_FRAMES, "float32", always_2d=True)):
                yield block
        except soundfile.LibsndfileError:
            raise UserError("it is cut off or damaged; copy it again") from None
        check_length(reader.tell() / rate, duration)

    return Sound(rate, duration, blocks())


class _Pipe:
    """`read` gives what has arrived, where a buffered file would wait for more."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.unread = b""

    def seekable(self) -> bool:
        return False

    def read(self, size: int) -> bytes:
        data, self.unread = self.unread[:size], self.unread[size:]
        return data or os.read(self.descriptor, min(size, BLOCK_FRAMES))

    def read_exactly(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size and (more := self.read(size - len(data))):
            data += more
        return bytes(data)


def _live_wav(pipe: _Pipe, channels: int) -> Iterator[np.ndarray]:
    while len(chunk := pipe.read_exactly(8)) == 8:
        name, size = struct.unpack("<4sI", chunk)
        if name == b"data":
            break
        pipe.read_exactly(size + size % 2)
    else:
        raise UserError("it is cut off inside its header")
    left = size if 0 < size < UNKNOWN_SIZE else sys.maxsize
    while left > 0 and (data := pipe.read(left)):
        data += pipe.read_exactly(-len(data) % (2 * channels))
        left -= len(data)
        frames = len(data) // (2 * channels)
        yield np.frombuffer(data, "<i2", frames * channels).reshape(frames, channels)
