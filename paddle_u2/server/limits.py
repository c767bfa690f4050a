"""What one client, and all of them together, may ask of the server."""

from dataclasses import dataclass

MIN_RATE, MAX_RATE = 8000, 192_000
MAX_CHUNK_SIZE = 32  # the engine plans each size once, and keeps the plans
REPLY_BYTES = 2**20  # the most that PaddleSpeech's client takes
# Each frame is work, however empty. Frames smaller than this may come at only this rate and burst.
SMALL_FRAME_BYTES, SMALL_FRAMES_A_SECOND, SMALL_FRAMES_AT_ONCE = 150, 500, 1000
STOPPING = "the server is stopping; try again soon"


@dataclass(frozen=True)
class Limits:
    streams: int | None = None  # None: as many as the measured speed allows
    uploads: int = 16
    connections: int = 4000
    message_bytes: int = 2**20
    upload_bytes: int = 512 * 2**20
    upload_seconds: float = 4 * 3600
    stream_seconds: float = 24 * 3600
    hotwords: int = 1000
    idle_seconds: float = 60
    shutdown_seconds: int = 15


class Busy(Exception):
    """The server has no room for a new client now."""
