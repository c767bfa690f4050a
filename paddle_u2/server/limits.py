"""What one client, and all of them together, may ask of the server."""

from dataclasses import dataclass

MIN_RATE, MAX_RATE = 8000, 192_000
MAX_CHUNK_SIZE = 32  # the engine plans each size once, and keeps the plans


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
