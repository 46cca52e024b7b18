import multiprocessing
import threading
import time

import pytest

from kferry.engine import parallel_map, thread_count
from kferry.engine.threads import stop_if_abandoned
from kferry.model import UsageError


def meet(_=None):
    """Ends only if two threads really run at once."""
    barrier = threading.Barrier(2, timeout=20)
    return sorted(parallel_map(lambda _: barrier.wait(), range(2), 2))


def test_calls_nest_and_keep_their_order():
    found = parallel_map(lambda outer: parallel_map(lambda inner: 10 * outer + inner, range(10), 3), range(10), 3)
    assert [value for part in found for value in part] == list(range(100))


def test_the_first_item_to_fail_gives_the_error():
    def work(item):
        if item >= 5:
            raise KeyError(item)

    with pytest.raises(KeyError, match=r"^5$"):
        parallel_map(work, range(50), 4)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_work_after_a_fork():
    assert meet() == [0, 1]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map(meet, [0]) == [[0, 1]]


def test_a_thread_count_below_one_is_refused():
    with pytest.raises(UsageError, match=r"^threads"):
        thread_count(0)


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_a_stop_in_one_thread_ends_the_long_work_of_the_others(stop):
    begun, rounds = threading.Barrier(3, timeout=20), []

    def endless(_):
        begun.wait()
        for number in range(2000):
            stop_if_abandoned()
            rounds.append(number)
            time.sleep(0.01)

    def work(item):
        if item == 0:
            return parallel_map(endless, range(2), 2)
        begun.wait()
        raise stop

    with pytest.raises(stop):
        parallel_map(work, range(2), 2)
    assert max(rounds, default=0) < 1999
