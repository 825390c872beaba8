"""What runs in each replica: a whole `Synthesizer`, and the calls that the front makes on it."""

import asyncio
import pickle
from collections.abc import AsyncIterator, Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event, Semaphore
from typing import Any, cast

import ray
from ray import serve

from sonorant.errors import SonorantError
from sonorant.synthesis.options import Options
from sonorant.synthesis.speech import Speech
from sonorant.synthesis.synthesizer import Synthesizer

WINDOW = 8
"""How many items a call may send beyond those that the front has read."""


class Context:
    """The replica's end of one call."""

    def __init__(self, synthesizer: Synthesizer) -> None:
        self.synthesizer = synthesizer
        self.speech: Speech | None = None
        self.credit = Semaphore(WINDOW)
        self.ended = Event()

    def abandoned(self) -> bool:
        return self.ended.is_set()


Work = Callable[[Context], Generator[Any]]


class Replica:
    def __init__(self, build: Callable[[], Synthesizer]) -> None:
        self.calls: dict[str, Context] = {}
        self._synthesizer = build()
        self._synthesizer.start()
        self._synthesizer.wait_until_ready()

    def check_health(self) -> None:
        """Serve replaces a replica whose check raises."""
        if (state := self._synthesizer.health()) != "ok":
            raise RuntimeError(f"the replica's health is {state!r}")

    async def __call__(self, key: str, work: bytes) -> AsyncIterator[Any]:
        """This replica's handle, for `steer`, and then the items of the pickled `Work`."""
        if voice := serve.get_multiplexed_model_id():
            await self._advertise(voice)
        context = Context(self._synthesizer)
        items = _paced(pickle.loads(work), context)
        thread = ThreadPoolExecutor(1)
        self.calls[key] = context
        try:
            yield ray.get_runtime_context().current_actor
            while (item := await asyncio.wrap_future(thread.submit(next, items, ...))) is not ...:
                yield item
        finally:
            del self.calls[key]
            context.ended.set()
            context.credit.release()
            thread.submit(items.close)
            thread.shutdown(wait=False)

    @serve.multiplexed(  # type: ignore[untyped-decorator]
        max_num_models_per_replica=Options.cached_voices
    )
    async def _advertise(self, voice: str) -> None:
        """Tell Serve's router that the voice is here. The synthesizer's own cache holds it."""


def _paced(work: Work, context: Context) -> Generator[Any]:
    """Serve's streams buffer without limit, so each item waits for the front's credit."""
    try:
        with closing(work(context)) as items:
            for item in items:
                context.credit.acquire()
                yield item
    except SonorantError as error:
        yield error  # raised, it would be logged, and it may quote the user's text


def steer(_actor: object, key: str, action: Callable[[Context], object]) -> SonorantError | None:
    """Act on a call in progress. One that is over has already sent its own ending."""
    replica = cast(Replica, serve.get_replica_context().servable_object)
    try:
        if context := replica.calls.get(key):
            action(context)
    except SonorantError as error:
        return error
    return None
