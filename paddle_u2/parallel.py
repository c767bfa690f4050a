"""Shares independent pieces of work out among threads or processes."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from paddle_u2.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")
SAFE_PATH = "PYTHONSAFEPATH"  # or workers would import a select.py from the working folder
AHEAD = 4  # items for each worker, so that none waits while the next ones are read


def map_in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], count: int
) -> Iterator[Result]:
    """As `map`: in order, and lazy. The items are read in the caller's thread."""
    return _map(ThreadPoolExecutor(count), count, work, items) if count > 1 else map(work, items)


def map_in_processes(
    work: Callable[[Item], Result], items: Iterable[Item], count: int
) -> Iterator[Result]:
    """The same, for work that holds Python's lock, which threads would only fight over."""
    if count <= 1:
        yield from map(work, items)
        return
    was_set = SAFE_PATH in os.environ
    os.environ.setdefault(SAFE_PATH, "1")
    try:
        pool = _Processes(count, multiprocessing.get_context("spawn"), follow_parent)
        yield from _map(pool, count, work, items)
    except BrokenProcessPool:
        raise UserError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        if not was_set:
            del os.environ[SAFE_PATH]


class _Processes(ProcessPoolExecutor):
    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Work that nobody waits for is cut short, or Ctrl-C would have to wait for it."""
        for process in list((self._processes or {}).values()):
            process.terminate()
        super().shutdown(wait)


def follow_parent() -> None:
    """Leave Ctrl-C to the process that started this one, and end when that does."""

    def die_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=die_with_parent, daemon=True).start()


def _map(
    pool: Executor, count: int, work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    failure: list[Exception] = []

    def until_failure() -> Iterator[Item]:
        """What came before a damaged part is still worth its results."""
        try:
            yield from items
        except Exception as error:
            failure.append(error)

    try:
        for item in until_failure():
            pending.append(pool.submit(work, item))
            while pending and (pending[0].done() or len(pending) > AHEAD * count):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
    if failure:
        raise failure.pop()
