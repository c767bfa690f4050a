"""What this machine offers by default."""

import os
from pathlib import Path

import platformdirs

MAX_DEFAULT_THREADS = 4  # these matrices are too small to keep more busy


def core_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def default_threads() -> int:
    return min(core_count(), MAX_DEFAULT_THREADS)


def cache_folder() -> Path:
    return Path(os.environ.get("PADDLE_U2_CACHE") or platformdirs.user_cache_dir("paddle_u2"))


def worker_count() -> int:
    """How many processes `paddle.distributed` has started for this job, on all machines."""
    return int(os.environ.get("PADDLE_TRAINERS_NUM", 1))
