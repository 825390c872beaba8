import pytest
import torch

from sonorant.engines.interface import Done, Progress
from sonorant.engines.lm import batching
from sonorant.engines.lm.batching import BatchingEngine, Prefiller
from sonorant.engines.stepping import Advance
from tests.lm.seeded import EXACT, SHAPE, build, noise

TABLE = noise(50, SHAPE.dim)
BYTES_A_POSITION = SHAPE.layers * 2 * SHAPE.kv_heads * SHAPE.head_dim * 4


class CountingPrefiller:
    """A prefiller on a small decoder, which counts the rows that it prefills."""

    def __init__(self, positions_kept=1000):
        self.decoder, self.rows_prefilled = build(EXACT), 0
        self.prefiller = Prefiller(self.decoder, self.embed, 4)
        self.prefiller.limit_cache(positions_kept * BYTES_A_POSITION)

    def embed(self, rows):
        assert len(rows) <= 4
        self.rows_prefilled += len(rows)
        return TABLE[rows[:, 0]]

    def load_prefix(self, tokens):
        cache = self.decoder.new_cache()
        list(self.prefiller.load_prefix(torch.tensor(tokens)[:, None], cache))
        return cache.data[:, :, :, : cache.length]


def test_a_prefix_is_prefilled_once_and_each_job_gets_its_own_copy():
    counter = CountingPrefiller()
    counter.load_prefix(range(10)).zero_()
    assert torch.equal(counter.load_prefix(range(10)), CountingPrefiller().load_prefix(range(10)))
    assert counter.rows_prefilled == 10


def test_a_longer_prefix_starts_from_a_cached_one_with_the_same_outcome():
    counter, longer = CountingPrefiller(), [*range(9), 30, 31, 32, 33]
    counter.load_prefix(range(12))
    assert torch.equal(counter.load_prefix(longer), CountingPrefiller().load_prefix(longer))
    assert counter.rows_prefilled == 12 + 5


def test_jobs_share_a_prefill_and_one_may_be_cancelled():
    counter, prompt = CountingPrefiller(), torch.arange(13)[:, None]
    caches = counter.decoder.new_cache(), counter.decoder.new_cache()
    leaver, stayer = (counter.prefiller.load_prefix(prompt, cache) for cache in caches)
    next(leaver), next(stayer), next(leaver), leaver.close(), list(stayer)
    assert torch.equal(caches[1].data, CountingPrefiller().load_prefix(range(13)))
    assert counter.rows_prefilled == 13


def test_a_prefill_that_fails_leaves_no_unfilled_positions_for_the_next_job(monkeypatch):
    counter = CountingPrefiller()
    counter.load_prefix(range(4))

    def out_of_memory(*arguments):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(counter.decoder, "layers", [out_of_memory])
        counter.load_prefix(range(10))
    assert torch.equal(counter.load_prefix(range(10)), CountingPrefiller().load_prefix(range(10)))


def test_the_least_recently_used_prefix_is_evicted_when_memory_is_full():
    counter = CountingPrefiller(positions_kept=25)
    for first in (0, 10, 0, 20, 0):
        counter.load_prefix(range(first, first + 10))
    assert counter.rows_prefilled == 30
    counter.load_prefix(range(10, 20))
    assert counter.rows_prefilled == 40
    assert counter.load_prefix(range(5, 35)).shape[3] == 30
    assert counter.prefiller.prefixes.currsize <= 25 * BYTES_A_POSITION


class Counting(BatchingEngine):
    def __init__(self):
        self.batches = []

    def run(self, spec):
        for _ in range(3):
            yield Advance(spec, [Progress(spec)])

    def advance(self, states):
        self.batches.append(sorted(states))


@pytest.mark.parametrize(("seconds", "most_resumed"), [(60, 3), (0, 1)])
def test_jobs_stay_in_one_batch_even_when_a_step_has_no_time_for_all(
    monkeypatch, seconds, most_resumed
):
    monkeypatch.setattr(batching, "STEP_SECONDS", seconds)
    engine = Counting()
    jobs = [engine.start(number) for number in range(3)]
    for job in jobs:
        job.advance()
    resumed = []
    while jobs:
        outcomes = engine.step(jobs)
        resumed.append(sum(map(bool, outcomes)))
        jobs = [job for job, events in zip(jobs, outcomes, strict=True) if Done() not in events]
    assert engine.batches == [[0, 1, 2]] * 3
    assert max(resumed) == most_resumed
