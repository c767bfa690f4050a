"""Runs a command in several processes of this machine, through `paddle.distributed.spawn`."""

import logging
import os
import signal
import warnings
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import wait

from paddle_u2.parallel import follow_parent


def run_in_workers(words: Sequence[str], count: int, on_gpus: bool) -> int:
    """Returns the first exit status that is not 0. A worker that fails ends the others."""
    import paddle.distributed

    os.environ.setdefault("GLOG_minloglevel", "2")  # each worker would log its every connection
    logging.disable(logging.INFO)  # Paddle would log its choice of ports
    warnings.filterwarnings("ignore", message="Your model will be trained under CPUONLY")
    backend = "nccl" if on_gpus else "gloo"
    context = paddle.distributed.spawn(_work, (words,), count, join=False, backend=backend)
    running = {process.sentinel: process for process in context.processes}

    def send(number: int) -> None:
        for process in running.values():
            with suppress(ProcessLookupError):
                os.kill(process.pid, number)

    def stop(number: int, _: object) -> None:
        send(signal.SIGTERM)  # after the terminal's own SIGINT, another would be a second Ctrl-C
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # the workers die with this process

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    status = 0
    while running:
        process = running.pop(wait(list(running))[0])
        process.join()
        status = status or process.exitcode
        if process.exitcode not in (0, 130):  # on 130 the first worker may still be saving
            send(signal.SIGKILL)
    return status if status >= 0 else 128 - status


def _work(words: Sequence[str]) -> None:
    from paddle_u2.cli.main import main

    follow_parent()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    raise SystemExit(main(words))
