import itertools
import multiprocessing
import os
import sys
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_u2.errors import UserError
from paddle_u2.parallel import AHEAD, map_in_processes, map_in_threads


@given(st.lists(st.integers()), st.integers(1, 4))
def test_it_equals_map(items, threads):
    assert list(map_in_threads(str, items, threads)) == list(map(str, items))


def test_processes_give_the_same_and_are_gone_afterwards():
    before = multiprocessing.active_children()
    assert list(map_in_processes(str, range(100), 2)) == list(map(str, range(100)))
    assert multiprocessing.active_children() == before


def test_processes_that_are_abandoned_end_at_once():
    results = map_in_processes(time.sleep, [0, 3600, 3600], 2)
    next(results)
    results.close()
    assert not multiprocessing.active_children()


def test_a_process_that_dies_is_reported():
    with pytest.raises(UserError, match="killed"):
        list(map_in_processes(os._exit, [1, 1], 2))


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 has no safe path")
def test_processes_run_no_file_of_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "select.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    assert list(map_in_processes(str, [1, 2], 2)) == ["1", "2"]


def test_items_are_worked_on_at_once():
    together = threading.Barrier(3, timeout=60)
    assert sorted(map_in_threads(lambda _: together.wait(), range(3), 3)) == [0, 1, 2]


def test_it_reads_only_a_little_ahead_and_leaves_no_thread():
    before, items = threading.active_count(), itertools.count()
    results = map_in_threads(str, items, 2)
    assert next(results) == "0"
    results.close()
    assert next(items) <= 2 * AHEAD + 1
    assert threading.active_count() <= before


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("place", ["reading", "work"])
def test_a_failure_comes_after_the_results_before_it(place, threads):
    texts = ["1", "2", "x", "4"]
    results = map_in_threads(int, map(int, texts) if place == "reading" else texts, threads)
    assert [next(results), next(results)] == [1, 2]
    with pytest.raises(ValueError, match="'x'"):
        next(results)
