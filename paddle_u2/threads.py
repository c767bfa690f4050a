"""Shares independent pieces of work out among threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
AHEAD = 4  # items for each thread, so that none waits while the next ones are read


def map_in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """As `map`: in order, and lazy. The items are read in the caller's thread."""
    if threads == 1:
        yield from map(work, items)
        return
    pool, failure = ThreadPoolExecutor(threads), list[Exception]()
    pending: deque[Future[Result]] = deque()

    def until_failure() -> Iterator[Item]:
        """What came before a damaged part is still worth its results."""
        try:
            yield from items
        except Exception as error:
            failure.append(error)

    try:
        for item in until_failure():
            pending.append(pool.submit(work, item))
            while pending and (pending[0].done() or len(pending) > AHEAD * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
    if failure:
        raise failure.pop()
