"""What `/metrics` reports: counts and times, never content."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

SECONDS = (0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.5, 1, 2, 5)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        ours: dict = {"namespace": "paddle_u2", "registry": self.registry}
        self.streams = Gauge("streams", "Live streams that are open", **ours)
        self.capacity = Gauge("capacity", "Live streams that there is room for in all", **ours)
        self.uploads = Gauge("uploads", "Uploads that are arriving or being decoded", **ours)
        self.audio = Counter("audio_seconds", "Audio of finished requests", ["kind"], **ours)
        self.refusals = Counter("refusals", "By HTTP status or close code", ["code"], **ours)
        self.batches = Histogram("batch_size", "Chunks in a batch", buckets=(1, 2, 4, 8), **ours)
        self.chunks = Histogram(
            "chunk_delay_seconds", "From a chunk's audio to its result", buckets=SECONDS, **ours
        )
        self.finals = Histogram(
            "final_delay_seconds", "From `end` to the final text", buckets=SECONDS, **ours
        )
