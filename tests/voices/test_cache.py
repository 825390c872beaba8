from concurrent.futures import ThreadPoolExecutor

import pytest

from sonorant.errors import InvalidInput, Unavailable
from sonorant.scheduling.caller import BACKGROUND, FOREGROUND, Caller
from sonorant.voices.cache import SharedCache
from tests.support.fakes import wait_until

VOICE = {"timbre": 1}


@pytest.fixture
def cache():
    return SharedCache(capacity=2)


@pytest.fixture
def lead(cache):
    """Start preparing on another thread, and return once that thread leads."""

    def lead(prepare, caller=FOREGROUND):
        leader = pool.submit(cache.get, "key", prepare, caller)
        return leader, wait_until(lambda: cache._working.get("key"))

    with ThreadPoolExecutor(1) as pool:
        yield lead


def wait_for_a_follower(cache):
    wait_until(lambda: cache._working["key"].followers)


def test_background_work_becomes_urgent_when_a_request_waits_for_it(cache, lead):
    def prepare(caller):
        wait_until(lambda: not caller.background())
        return VOICE

    leader, work = lead(prepare, BACKGROUND)
    assert work.background()
    assert cache.get("key", pytest.fail, FOREGROUND) == (VOICE, True)
    assert leader.result() == (VOICE, False)


def test_a_failure_reaches_everyone_waiting_and_is_not_kept(cache, lead):
    def prepare(caller):
        wait_for_a_follower(cache)
        raise InvalidInput("silent")

    leader, _ = lead(prepare)
    for call in (lambda: cache.get("key", pytest.fail, FOREGROUND), leader.result):
        with pytest.raises(InvalidInput, match="silent"):
            call()
    assert cache.get("key", lambda caller: VOICE, FOREGROUND) == (VOICE, False)


def test_a_request_that_joins_work_already_given_up_does_it_itself(cache, lead):
    def give_up(caller):
        assert caller.gone()
        wait_for_a_follower(cache)
        raise Unavailable("cancelled")

    leader, work = lead(give_up, Caller(gone=lambda: True))
    wait_until(lambda: work.given_up)
    assert cache.get("key", lambda caller: VOICE, FOREGROUND) == (VOICE, False)
    assert isinstance(leader.exception(), Unavailable)
