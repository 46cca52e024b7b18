import multiprocessing
import threading

import pytest

from kferry.engine import parallel_map, thread_count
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
