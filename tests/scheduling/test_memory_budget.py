from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random
from threading import Event

import numpy as np
import pytest

from sonorant.errors import Unavailable
from sonorant.scheduling.caller import BACKGROUND, FOREGROUND, Caller
from sonorant.scheduling.memory import MIB, MemoryBudget, Share
from sonorant.voices.cache import SharedCache
from tests.support.fakes import DEADLINE, FAKE_MODEL, wait_until
from tests.support.serving import IsolatedSettings


@pytest.fixture
def share():
    return Share(10)


@pytest.fixture
def join(share):
    """Claim on another thread, and return once that thread is in line."""
    over = Event()

    def join(size, gone=over.is_set):
        waiting = share.waiting
        future = pool.submit(share.claim, size, Caller(gone))
        wait_until(lambda: share.waiting > waiting)
        return future

    with ThreadPoolExecutor(4) as pool:
        yield join
        over.set()


def test_a_small_claim_does_not_pass_a_large_one(share, join):
    with share.claim(6, FOREGROUND):
        large, small = join(8), join(3)
        assert (share.held, share.try_claim(1)) == (6, None)
    with large.result(DEADLINE):
        assert (share.held, small.done()) == (8, False)
    with small.result(DEADLINE):
        assert share.held == 3
    assert share.held == 0


def test_a_claim_larger_than_the_share_is_served_alone(share, join):
    with share.claim(1, FOREGROUND):
        huge = join(99)
    with huge.result(DEADLINE):
        assert share.try_claim(1) is None
        assert share.try_claim(0)


def test_a_caller_who_leaves_the_line_lets_the_next_through(share, join):
    left = Event()
    with share.claim(6, FOREGROUND):
        leaver, following = join(8, left.is_set), join(3)
        left.set()
        assert isinstance(leaver.exception(DEADLINE), Unavailable)
        with following.result(DEADLINE):
            assert share.held == 9


def test_a_wait_is_bounded_unless_it_is_for_background_work():
    share = Share(10, max_wait=0.01)
    with ThreadPoolExecutor(1) as pool:
        with share.claim(9, FOREGROUND):
            background = pool.submit(share.claim, 2, BACKGROUND)
            wait_until(lambda: share.waiting)
            for _ in range(2):
                with pytest.raises(Unavailable, match="no memory free within"):
                    share.claim(2, FOREGROUND)
        with background.result(DEADLINE):
            assert (share.held, share.waiting) == (2, 0)


def test_shrinking_a_claim_makes_room(share, join):
    with share.claim(9, FOREGROUND) as claim:
        other = join(5)
        claim.shrink_to(5)
        with other.result(DEADLINE):
            assert share.held == 10
    assert share.held == 0


def test_many_threads_all_finish_and_never_pass_the_capacity(share):
    def work(seed):
        rng = Random(seed)
        for size in (rng.randint(1, 12) for _ in range(50)):
            with share.claim(size, FOREGROUND):
                Event().wait(0.0001)
                assert share.held <= max(10, size)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8), timeout=DEADLINE))
    assert (share.held, share.waiting) == (0, 0)


@pytest.mark.parametrize(("setting", "jobs"), [(None, 32), (2600 * MIB, 15), (MIB, 1)])
def test_the_shares_add_up_to_the_setting(setting, jobs):
    model = replace(FAKE_MODEL, cache_bytes=512 * MIB, job_bytes=100 * MIB)
    budget = MemoryBudget(IsolatedSettings(memory_bytes=setting), model)
    assert (budget.total, budget.max_jobs) == (setting or 5248 * MIB, jobs)
    shares = sum(share.capacity for share in budget.shares.values())
    rest = budget.total - shares - budget.voice_cache_bytes - budget.model_cache_bytes
    assert rest == pytest.approx(budget.total * 3200 / 5248, abs=10)


def test_a_cache_of_voices_evicts_by_their_bytes():
    cache = SharedCache(100, max_bytes=1000)

    def hit(key, size=400):
        return cache.get(key, lambda _: ({"a": np.zeros(size, np.uint8)}, None), FOREGROUND)[1]

    assert [hit("a"), cache.full, hit("b"), cache.full] == [False, False, False, True]
    assert [hit(key) for key in "acab"] == [True, False, True, False]
    assert [hit("huge", 5000), hit("huge"), hit("b")] == [False, True, False]
