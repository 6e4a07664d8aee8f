"""The warm pool's policy, on pretend workers and a clock of our own, and then on real ones."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BARE, eventually, is_gone

from workbench import Token, Workbench
from workbench.core.cancellation import Cancelled, caller_has_gone
from workbench.core.machine import usable_memory_bytes
from workbench.core.trace import Loading
from workbench.settings import Settings
from workbench.workers.models import memory_budget_bytes
from workbench.workers.pool import WarmPool, keeping_models


class Pretend:
    is_loading = False
    keep_alive_s = 600

    def __init__(self, title, size):
        self.title = title
        self.models = (title,)
        self.size = size
        self.is_running = False
        self.loads = 0

    def size_bytes(self):
        return self.size if self.is_running else 0

    def bytes_to_load(self, name):
        return 0 if self.is_running else self.size

    def start(self, name):
        self.is_running = True
        self.loads += 1

    def evict(self):
        self.is_running = False


class Room:
    def __init__(self, budget, **sizes):
        self.now = 0
        self.pool = WarmPool(budget, lambda: self.now)
        self.workers = {name: Pretend(name, size) for name, size in sizes.items()}

    def using(self, name, watch=None):
        return self.pool.using(self.workers[name], name, watch)

    def request(self, *names, watch=None):
        self.now += 1
        with keeping_models():
            for name in names:
                with self.using(name, watch):
                    pass

    def queued(self, threads, *names):
        """A request on another thread, once it is waiting for memory."""
        told = threading.Event()
        future = threads.submit(self.request, *names, watch=lambda progress: told.set())
        assert told.wait(10)
        return future

    @property
    def loaded(self):
        return {name for name, worker in self.workers.items() if worker.is_running}

    @property
    def used(self):
        return sum(worker.size_bytes() for worker in self.workers.values())


@pytest.fixture
def threads():
    with ThreadPoolExecutor(4) as pool:
        yield pool


@given(
    st.integers(1, 30),
    st.lists(st.integers(1, 10), min_size=5, max_size=5),
    st.lists(st.lists(st.sampled_from("abcde"), min_size=1, max_size=3), max_size=15),
)
def test_only_a_requests_own_models_pass_the_budget_and_the_oldest_go_first(budget, sizes, requests):
    room = Room(budget, **dict(zip("abcde", sizes, strict=True)))
    last_used = {}
    for number, names in enumerate(requests):
        before = room.loaded
        room.request(*names)
        assert set(names) <= room.loaded
        if room.loaded - before:
            assert room.used <= budget or room.loaded == set(names)
        for evicted in before - room.loaded:
            assert all(last_used[evicted] <= last_used[kept] for kept in room.loaded - set(names))
        last_used |= dict.fromkeys(names, number)
    room.now += 1000  # so that the pool's own thread ends


def test_a_busy_worker_is_drained_and_takes_no_newcomer_meanwhile(threads):
    room = Room(10, a=6, b=6)
    with room.using("a"):
        for_b = room.queued(threads, "b")
        newcomer = room.queued(threads, "a")
        assert room.loaded == {"a"}
    for_b.result(10)
    newcomer.result(10)
    assert [event.title for event in room.pool.events] == ["a", "b"]
    assert room.loaded == {"a"}


def test_a_request_that_a_drain_waits_for_can_still_load_what_it_needs(threads):
    room = Room(10, a=6, b=6, guard=1)
    with keeping_models():
        with room.using("a"):
            for_b = room.queued(threads, "b")
        with room.using("guard"), room.using("a"):
            assert room.loaded == {"a", "guard"}
    for_b.result(10)
    assert room.used <= 10


def test_two_requests_that_each_hold_what_the_other_would_evict_both_end(threads):
    room = Room(10, a=5, b=5, c=5, d=5)
    both_hold = threading.Barrier(2)

    def request(first, second):
        with keeping_models(), room.using(first):
            both_hold.wait(10)
            with room.using(second):
                pass

    for future in [threads.submit(request, "a", "c"), threads.submit(request, "b", "d")]:
        future.result(10)
    assert "over budget" in [event.kind for event in room.pool.events]


def test_a_drain_that_never_ends_is_given_up_and_made_good_later(threads):
    room = Room(10, job=6, b=6)
    with room.using("job"):
        for_b = room.queued(threads, "b")
        room.now += 61
        for_b.result(10)
        assert "job" in room.loaded and room.pool.events[0].kind == "over budget"
        room.pool.sweep()
        assert room.loaded == {"job"}


def test_a_caller_who_leaves_the_queue_ends_the_drain(threads):
    room = Room(10, a=6, b=6)

    def impatient():
        caller_has_gone.set(lambda: True)
        room.request("b")

    with room.using("a"):
        with pytest.raises(Cancelled):
            threads.submit(impatient).result(10)
        threads.submit(room.request, "a").result(10)
    assert room.workers["a"].loads == 1 and not room.workers["b"].loads


def test_growth_and_idleness_evict_but_never_a_worker_in_use():
    room = Room(10, a=3, b=3, c=3)
    for name in "abc":
        room.request(name)
    with room.using("a"):
        room.workers["a"].size = 6
        room.pool.sweep()
        assert room.loaded == {"a", "c"}
        room.now += 600
        room.pool.sweep()
        assert room.loaded == {"a"}


def test_one_requests_models_stay_though_they_pass_the_budget():
    room = Room(5, a=4, b=4)
    for _ in range(3):
        with keeping_models():
            for name in "ab":
                with room.using(name):
                    room.pool.sweep()
        room.pool.sweep()
    assert [worker.loads for worker in room.workers.values()] == [1, 1]


@pytest.mark.parametrize(
    ("mount", "group", "file"),
    [
        ("cgroup2 cgroup2 rw", "0::/pod/app", "memory.max"),
        ("cgroup cgroup rw,memory", "4:memory:/pod/app", "memory.limit_in_bytes"),
    ],
)
def test_a_containers_limit_counts_even_if_it_is_set_on_a_parent(tmp_path, mount, group, file):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(group)
    (tmp_path / "proc/self/mountinfo").write_text(f"1 0 0:1 / /cg rw - {mount}")
    (tmp_path / "cg/pod/app").mkdir(parents=True)
    (tmp_path / "cg/pod/app" / file).write_text("max")
    (tmp_path / "cg/pod" / file).write_text("123000000\n")
    assert usable_memory_bytes(tmp_path) == 123_000_000


def test_the_budget_is_the_setting_or_half_of_the_memory():
    assert memory_budget_bytes(Settings(memory_mb=3500)) == 3.5e9
    assert memory_budget_bytes(Settings()) == usable_memory_bytes() // 2


def test_a_real_worker_is_evicted_only_once_its_answer_has_ended(tiny_settings):
    with Workbench(memory_mb=100, **tiny_settings) as bench:
        models = bench.instruments.models
        with contextlib.closing(
            bench.stream("Hello", BARE.replace(max_tokens=4000, ignore_eos=True))
        ) as long:
            next(event for event in long if isinstance(event, Token))
            pid = models.workers["small"].pid
            other = bench.stream("Hello", BARE.replace(model="large"))
            waiting = next(event for event in other if isinstance(event, Loading))
            assert "in use by the small model" in waiting.message and not is_gone(pid)
        assert other.result().outcome == "generated" and long.result().outcome == "cancelled"
        assert is_gone(pid) and not models.chat["small"].loaded

        assert bench.ask("Hello", BARE).outcome == "generated"
        reading = bench.instruments.gauges.monitor.reading()
        assert (reading.loads["small"], reading.evictions["small"], reading.evictions["large"]) == (2, 1, 1)
        assert not reading.died_at and all(bench.instruments.gauges.readiness().values())


def test_an_idle_worker_goes_and_comes_back_when_it_is_wanted(tiny_settings):
    with Workbench(keep_alive_s=0.3, **tiny_settings) as bench:
        worker = bench.instruments.models.workers["small"]
        first = bench.ask("Hello", BARE)
        eventually(lambda: not worker.is_running)
        assert bench.ask("Hello", BARE).text == first.text and worker.load_count == 2
