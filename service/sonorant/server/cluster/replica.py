"""What runs in each replica: a whole `Synthesizer`, and the calls that the front makes on it.

Only the messages defined here cross between the two. They are plain data, and carry no code.
"""

import asyncio
import pickle
from collections.abc import AsyncIterator, Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from threading import Event, Semaphore
from typing import Any

import ray
from ray import serve

from sonorant.engines.allocator import keep_freed_memory
from sonorant.engines.interface import WordMark
from sonorant.engines.threads import spin_briefly
from sonorant.errors import SonorantError
from sonorant.scheduling.caller import Caller
from sonorant.synthesis.stream import SpeechStream
from sonorant.synthesis.synthesizer import Synthesizer
from sonorant.voices.resolver import CACHED_VOICES

_MIRRORED = "format", "sample_rate", "frames", "usage", "refinement", "warnings"

WINDOW = 8
"""How many items a replica may send beyond those that the front has read."""


@dataclass(frozen=True)
class Invocation:
    """To the replica: a call of a method of its `service`, its `voices` or this call's `speech`."""

    target: str
    method: str
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    caller_name: str | None = None
    """If the method takes a caller. The front's watches a socket, so the replica makes its own."""


@dataclass(frozen=True)
class Credit:
    """To the replica: the front has read this many more items."""

    items: int


@dataclass(frozen=True)
class SpeechUpdate:
    """To the front: a chunk of a `SpeechStream`, which may be empty, and the stream's state."""

    chunk: bytes
    new_marks: list[WordMark]
    state: Mapping[str, Any]


class End:
    """Follows the last item of a call that went well."""


class ServedCall:
    """The replica's end of one call. `items` runs on a thread of its own, and the rest on Ray's."""

    def __init__(self, service: Synthesizer) -> None:
        self._targets: dict[str, object] = {"service": service, "voices": service.voices}
        self._credit = Semaphore(WINDOW)
        self._ended = Event()

    def items(self, invocation: Invocation) -> Generator[object]:
        """Serve's streams buffer without limit, so each item waits for credit from the front."""
        try:
            with closing(self._results(invocation)) as results:
                for item in results:
                    self._credit.acquire()
                    yield item
        except SonorantError as error:
            yield error  # Ray would log it if it were raised, and it may quote the user's text

    def receive(self, message: Invocation | Credit) -> None:
        if isinstance(message, Credit):
            self._credit.release(message.items)
        else:
            self._apply(message)

    def end(self) -> None:
        self._ended.set()
        self._credit.release()

    def _apply(self, invocation: Invocation) -> Any:
        kwargs = dict(invocation.kwargs)
        if invocation.caller_name is not None:
            kwargs["caller"] = Caller(self._ended.is_set, name=invocation.caller_name)
        method = getattr(self._targets[invocation.target], invocation.method)
        return method(*invocation.args, **kwargs)

    def _results(self, invocation: Invocation) -> Generator[object]:
        result = self._apply(invocation)
        if isinstance(result, SpeechStream):
            self._targets["speech"] = result
            yield from _updates(result)
        elif isinstance(result, Generator):
            yield from result
        else:
            yield result


def _updates(speech: SpeechStream) -> Generator[SpeechUpdate]:
    """One when it is open, one when it has started, one for each chunk, and a closing one."""
    sent = 0

    def update(chunk: bytes) -> SpeechUpdate:
        nonlocal sent
        marks, sent = speech.marks[sent:], len(speech.marks)
        return SpeechUpdate(chunk, marks, {name: getattr(speech, name) for name in _MIRRORED})

    with speech:
        yield update(b"")
        speech.start()
        yield update(b"")
        yield from map(update, speech.chunks())
        yield update(b"")


class Replica:
    """The class that Serve deploys."""

    def __init__(self, build: Callable[[], Synthesizer]) -> None:
        self.calls: dict[str, ServedCall] = {}
        spin_briefly()
        keep_freed_memory()
        self._service = build()
        self._service.start()
        self._service.wait_until_ready()

    def check_health(self) -> None:
        """Serve replaces a replica whose check raises."""
        if (state := self._service.health()) != "ok":
            raise RuntimeError(f"the replica's health is {state!r}")

    async def __call__(self, key: str, invocation: bytes) -> AsyncIterator[Any]:
        """This replica's actor, for `deliver`, and then the items of the pickled `Invocation`."""
        if voice := serve.get_multiplexed_model_id():
            await self._advertise(voice)
        call = self.calls[key] = ServedCall(self._service)
        items = call.items(pickle.loads(invocation))
        thread = ThreadPoolExecutor(1)
        try:
            yield ray.get_runtime_context().current_actor
            while (item := await asyncio.wrap_future(thread.submit(next, items, End))) is not End:
                yield item
        finally:
            del self.calls[key]
            call.end()
            thread.submit(items.close)
            thread.shutdown(wait=False)

    @serve.multiplexed(max_num_models_per_replica=CACHED_VOICES)  # type: ignore[untyped-decorator]
    async def _advertise(self, voice: str) -> None:
        """Tell Serve's router that the voice is here. The synthesizer's own cache holds it."""


def deliver(_actor: object, key: str, message: Invocation | Credit) -> SonorantError | None:
    """Hand a message to a call in progress. One that is over has already sent its own ending."""
    replica: Any = serve.get_replica_context().servable_object
    try:
        if call := replica.calls.get(key):
            call.receive(message)
    except SonorantError as error:
        return error
    return None
