"""Keeps what Paddle's C++ code logs away from the user's terminal."""

import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

PADDLE_LINE = re.compile(
    rb"(WARNING: Logging before InitGoogle|[IWE]\d{4} [\d:.]+ +\d+ \S+\]|(\x1b\[\d+m)+--- ).*\n"
)


@contextmanager
def quiet_paddle() -> Iterator[None]:
    """Standard error belongs to the whole process, so the rest of it is passed on afterwards."""
    with tempfile.TemporaryFile() as log, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sys.stderr.flush()
        with os.fdopen(os.dup(2), "wb") as original:
            os.dup2(log.fileno(), 2)
            try:
                yield
            finally:
                os.dup2(original.fileno(), 2)
                log.seek(0)
                original.write(PADDLE_LINE.sub(b"", log.read()))
