"""Compressed audio, the sound of videos and live addresses, through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import av
import numpy as np

from paddle_u2.audio.sound import Sound, check_length
from paddle_u2.errors import UserError

SEEK_MARGIN_SECONDS = 0.5  # a codec needs earlier frames to settle
NETWORK_TIMEOUT_SECONDS = 30.0
# No playlist format is here (hls, dash, concat, sdp): these hold their own sound.
CONTAINERS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts"
CONTAINERS += ",nistsphere,ogg,w64,wav,wv"
JUNK_TOLERANT = ("aac", "mp3", "mpegts")  # often tagged, joined, or tuned into in mid-frame
MAX_JUNK_PACKETS = 10  # in a row
NETWORK_PROTOCOLS = "crypto,http,https,rtmp,rtmps,rtp,srt,tcp,tls,udp"


@contextmanager
def open_container(source: Any, start: float = 0.0) -> Iterator[Sound]:
    """`source` is a binary file or an address. Only an address may use the network; nothing
    may open a file."""
    if isinstance(source, str):
        seekable, options = False, {"protocol_whitelist": NETWORK_PROTOCOLS}
    else:
        seekable = source.seekable()
        options = {"protocol_whitelist": "none", "format_whitelist": CONTAINERS}
    if not seekable:  # by default FFmpeg listens for seconds before it gives the first sample
        options |= {"analyzeduration": "100000", "max_probe_packets": "1"}
    timeout = NETWORK_TIMEOUT_SECONDS if isinstance(source, str) else None
    try:
        container = av.open(
            source, "r", container_options=options, timeout=timeout, metadata_errors="ignore"
        )
    except (av.FFmpegError, OSError) as error:
        cause = error.strerror if isinstance(source, str) else "it is not audio, or it is cut off"
        raise UserError(cause) from None
    with container:
        stream = next(iter(container.streams.audio), None)
        if stream is None or stream.codec_context is None or not stream.rate:
            raise UserError("it has no sound track that can be decoded")
        duration = _stated_duration(container, stream) if seekable else None
        blocks = _decode(container, stream, start, seekable, duration)
        yield Sound(stream.rate, duration, blocks, container.duration and container.duration / 1e6)


def _stated_duration(container: Any, stream: Any) -> float | None:
    """Other formats' durations are FFmpeg's guesses, as is that of an MP3 without a LAME tag."""
    name = container.format.name
    if stream.duration and (name.startswith("mov") or (name == "mp3" and stream.start_time)):
        return float(stream.duration * stream.time_base)
    if container.duration and name.startswith("matroska") and len(container.streams) == 1:
        return container.duration / 1e6 - float((stream.start_time or 0) * stream.time_base)
    return None


def _decode(
    container: Any, stream: Any, start: float, seekable: bool, duration: float | None
) -> Iterator[np.ndarray]:
    rate, origin = stream.rate, stream.start_time or 0
    to_float = av.AudioResampler("flt", rate=rate)
    position: int | None = 0
    try:
        if seekable and start > SEEK_MARGIN_SECONDS:
            target = origin + int((start - SEEK_MARGIN_SECONDS) / stream.time_base)
            container.seek(target, stream=stream)
            position = None
        for decoded in _frames(container, stream):
            if position is None:
                position = round((decoded.pts - origin) * stream.time_base * rate)
            for frame in to_float.resample(decoded):
                block = frame.to_ndarray().reshape(frame.samples, -1)
                yield block[max(round(start * rate) - position, 0) :]
                position += len(block)
    except (av.FFmpegError, ValueError):  # ValueError: the rate or the channels change
        raise UserError(f"it is cut off or damaged at {(position or 0) / rate:.1f} s") from None
    if duration is None or position is None:
        return
    # Joined MP3s outgrow their tag, and FFmpeg guesses again. A cut-off one also lacks bytes.
    if container.format.name != "mp3" or 8 * container.size < duration * (stream.bit_rate or 0):
        check_length(position / rate, duration)


def _frames(container: Any, stream: Any) -> Iterator[Any]:
    junk = 0
    for packet in container.demux(stream):
        try:
            yield from packet.decode()
            junk = 0
        except av.InvalidDataError:
            junk += 1
            if junk > MAX_JUNK_PACKETS or container.format.name not in JUNK_TOLERANT:
                raise
