from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Event

import pytest

from sonorant.errors import Unavailable
from sonorant.scheduling.caller import BACKGROUND, FOREGROUND, Caller, Priority
from sonorant.scheduling.memory import MemoryBudget, MemoryPool
from sonorant.voices.cache import SharedCache
from tests.support.fakes import DEADLINE, FAKE_MODEL, wait_until
from tests.support.serving import IsolatedSettings

BRIEF, BULK = Priority.BRIEF, Priority.BULK


@pytest.fixture
def memory():
    return MemoryPool(10)


@pytest.fixture
def join(memory):
    """Claim on another thread, and return once that thread is in line."""
    over = Event()

    def join(size, gone=over.is_set):
        waiting = memory.waiting
        future = pool.submit(memory.claim, size, BRIEF, Caller(gone))
        wait_until(lambda: memory.waiting > waiting)
        return future

    with ThreadPoolExecutor(4) as pool:
        yield join
        over.set()


def test_a_small_claim_does_not_pass_a_large_one(memory, join):
    with memory.claim(6, BRIEF, FOREGROUND):
        large, small = join(8), join(3)
        assert (memory.held, memory.try_claim(1, BRIEF)) == (6, None)
    with large.result(DEADLINE):
        assert (memory.held, small.done()) == (8, False)
    with small.result(DEADLINE):
        assert memory.held == 3
    assert memory.held == 0


def test_a_claim_larger_than_the_memory_is_served_alone(memory, join):
    with memory.claim(1, BRIEF, FOREGROUND):
        huge = join(99)
    with huge.result(DEADLINE):
        assert memory.try_claim(1, BRIEF) is None


def test_a_caller_who_leaves_the_line_lets_the_next_through(memory, join):
    left = Event()
    with memory.claim(6, BRIEF, FOREGROUND):
        leaver, following = join(8, left.is_set), join(3)
        left.set()
        assert isinstance(leaver.exception(DEADLINE), Unavailable)
        with following.result(DEADLINE):
            assert memory.held == 9


def test_a_wait_is_bounded_unless_it_is_for_background_work():
    memory = MemoryPool(10, max_wait=0.01)
    with ThreadPoolExecutor(1) as pool:
        with memory.claim(4, BRIEF, BACKGROUND), memory.claim(5, BRIEF, FOREGROUND):
            background = pool.submit(memory.claim, 2, BRIEF, BACKGROUND)
            wait_until(lambda: memory.waiting)
            for _ in range(2):
                with pytest.raises(Unavailable, match="no memory free within"):
                    memory.claim(2, BRIEF, FOREGROUND)
        with background.result(DEADLINE):
            assert (memory.held, memory.waiting) == (2, 0)


def test_no_priority_can_lock_out_another(memory):
    with memory.claim(7, BULK, FOREGROUND):
        assert memory.try_claim(2, BULK) is None, "the last fifth is for brief work"
        with memory.claim(2, BRIEF, FOREGROUND), memory.claim(1, BRIEF, FOREGROUND):
            assert memory.try_claim(1, BRIEF) is None
            assert memory.try_claim(9, Priority.BACKGROUND)


def test_claims_that_grow_never_wait_for_each_other(memory):
    def upload(_):
        with memory.claim(1, BRIEF, FOREGROUND) as claim:
            for size in range(2, 10):
                Event().wait(0.0005)
                memory.resize(claim, size)

    with memory.claim(1, BRIEF, FOREGROUND), ThreadPoolExecutor(8) as pool:
        list(pool.map(upload, range(32), timeout=DEADLINE))


def test_shrinking_a_claim_makes_room(memory, join):
    with memory.claim(9, BRIEF, FOREGROUND) as claim:
        other = join(5)
        memory.resize(claim, 5)
        with other.result(DEADLINE):
            assert memory.held == 10
    assert memory.held == 0


def test_many_threads_all_finish_and_never_pass_the_capacity(memory):
    def work(seed):
        rng = Random(seed)
        for size in (rng.randint(1, 12) for _ in range(50)):
            with memory.claim(size, BRIEF, FOREGROUND):
                Event().wait(0.0001)
                assert memory.held <= max(10, size)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8), timeout=DEADLINE))
    assert (memory.held, memory.waiting) == (0, 0)


@pytest.mark.parametrize(("machine", "budget"), [(5, 2), (65, 32), (1, 0.25)])
def test_the_default_budget_follows_the_machine(monkeypatch, machine, budget):
    monkeypatch.setattr("sonorant.scheduling.memory.usable_memory", lambda: machine * 2**30)
    memory = MemoryBudget(IsolatedSettings(), FAKE_MODEL)
    parts = memory.bodies.capacity, memory.work.capacity, memory.voice_cache_bytes
    assert sum(parts) == memory.total == budget * 2**30
    assert MemoryBudget(IsolatedSettings(memory_bytes=1000), FAKE_MODEL).total == 1000


def test_a_cache_evicts_by_size():
    cache = SharedCache(1000, len)

    def hit(key, size=400):
        return cache.get(key, lambda _: bytes(size), FOREGROUND)[1]

    assert [hit("a"), cache.full, hit("b"), cache.full] == [False, False, False, True]
    assert [hit(key) for key in "acab"] == [True, False, True, False]
    assert [hit("huge", 5000), hit("b")] == [False, True]
