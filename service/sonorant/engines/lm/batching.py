"""Sharing one model between jobs: continuous batching, chunked prefill and a prefix cache."""

import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic

import torch
from torch import Tensor

from sonorant.engines.interface import Event, Skipped
from sonorant.engines.lm.backend import MAX_BATCH
from sonorant.engines.lm.decoder import Decoder, KVCache
from sonorant.engines.lm.prompt_cache import DEFAULT_BYTES, PromptCache, prompt_key
from sonorant.engines.stepping import GeneratorEngine, GeneratorJob, StateT, Steps

STEP_SECONDS = 0.1
"""Once a step has spent this long resuming jobs (prefill, codec), it skips the rest."""


class BatchingEngine(GeneratorEngine, Generic[StateT]):
    """An engine whose jobs yield `Advance(state)` for each token.

    A step decodes one token for all jobs that wait for one, in one pass, then resumes each in turn.

    `run` should refuse bad input before it returns the body, because a step that raises fails
    every job in the batch.
    """

    max_batch = MAX_BATCH

    @abstractmethod
    def advance(self, states: Sequence[StateT]) -> None:
        """Decode one token for every state, in one pass."""

    @torch.inference_mode()
    def step(self, jobs: Sequence[GeneratorJob[StateT]]) -> list[list[Event]]:
        # Jobs that the last step skipped catch up before the next pass, to keep the batch whole.
        if not any(job.advanced for job in jobs):
            self._advance_waiting(jobs)
        # The clock starts after the pass, or on a slow machine a new job would never prefill.
        deadline = time.monotonic() + STEP_SECONDS
        events: dict[GeneratorJob[StateT], list[Event]] = {}
        for job in sorted(jobs, key=lambda job: not job.advanced):
            on_time = not events or time.monotonic() < deadline
            if job.waiting is None and on_time:
                events[job] = job.advance()
        return [events.get(job, Skipped()) for job in jobs]

    def _advance_waiting(self, jobs: Sequence[GeneratorJob[StateT]]) -> None:
        if states := [job.waiting for job in jobs if job.waiting is not None]:
            self.advance(states)
        for job in jobs:
            job.advanced, job.waiting = job.waiting is not None, None


class Prefiller:
    """Fills KV caches from prompts, a chunk in each step. All of an engine's jobs share it.

    A prompt is an integer tensor on the CPU, with a row for each position.
    """

    def __init__(
        self, decoder: Decoder, embed: Callable[[Tensor], Tensor], chunk_rows: int
    ) -> None:
        self.decoder = decoder
        self._embed = embed
        self._chunk_rows = chunk_rows
        self.limit_cache(DEFAULT_BYTES)

    def limit_cache(self, max_bytes: int) -> None:
        self.prefixes: PromptCache[tuple[Tensor, KVCache]] = PromptCache(
            max_bytes, lambda entry: entry[1].data.nbytes
        )

    def prefill(self, prompt: Tensor, cache: KVCache) -> Steps[None]:
        """Bring a cache that holds the start of the prompt up to its end."""
        while cache.length < len(prompt):
            start = cache.length
            try:
                self.decoder(self._embed(prompt[start : start + self._chunk_rows])[None], [cache])
            except BaseException:
                # The decoder adds positions before it fills them, and jobs may share the cache.
                cache.truncate(start)
                raise
            yield []

    def load_prefix(self, prefix: Tensor, cache: KVCache | None = None) -> Steps[None]:
        """Prefill what the prefix cache lacks, then copy the prefix into `cache`, if one is given.

        Jobs that want one prefix at the same time share the work: each step does the next chunk.
        """
        if not len(prefix):
            return
        key = prompt_key(prefix)
        if (entry := self.prefixes.get(key)) is None:
            entry = self.prefixes[key] = prefix, self._longest_match(prefix)
        yield from self.prefill(prefix, entry[1])
        if cache is not None:
            cache.copy_from(entry[1], len(prefix))

    def _longest_match(self, prefix: Tensor) -> KVCache:
        """A new cache with what `prefix` shares with a cached one, such as a chat's first turns."""
        cache = self.decoder.new_cache()
        cache.reserve(len(prefix))
        for cached, source in self.prefixes.peek_all():
            # Whole chunks only, so that a hit and a miss round alike, and a seed's audio is stable.
            length = min(common_length(cached, prefix), source.length)
            length -= length % self._chunk_rows
            if length > cache.length:
                cache.copy_from(source, length)
        return cache


def common_length(first: Tensor, second: Tensor) -> int:
    """How many leading rows two prompts share."""
    length = min(len(first), len(second))
    return int((first[:length] == second[:length]).all(1).cumprod(0).sum())
