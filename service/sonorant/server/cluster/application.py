"""The front's side of Ray Serve: the application that holds the replicas, and a call to one."""

import logging
import math
import pickle
import time
import zlib
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any
from uuid import uuid4

import ray
from ray import serve
from ray.exceptions import RayActorError
from ray.serve.exceptions import BackPressureError, RequestCancelledError

from sonorant.errors import InvalidInput, ModelError, Unavailable
from sonorant.scheduling.caller import CANCELLED, Caller
from sonorant.server.cluster.replica import WINDOW, Credit, End, Invocation, Replica, deliver
from sonorant.settings import Settings
from sonorant.synthesis.synthesizer import UNHEALTHY, Health, Synthesizer

logger = logging.getLogger(__name__)

PLACEMENT_SECONDS = 30
_WATCH_SECONDS = 1.0
_ROUTING_IDS = 4096
"""Serve keeps a metric for every id that it has seen, so voices share a fixed number."""


class Call:
    """One request to Serve, which routes it, counts it as load, and lets it finish in a scale-down.

    Its items stream back. Serve has no way to add to a request, so live text and credit go
    straight to the actor of the replica that took it.
    """

    def __init__(self, handle: Any, invocation: Invocation, caller: Caller) -> None:
        self._key = uuid4().hex
        self._closed = False
        self._caller = Caller(lambda: self._closed or caller.gone())
        self._arrived: SimpleQueue[Any] = SimpleQueue()
        # Pickled here, because arrays that Ray serialises arrive read-only.
        self._response = handle.remote(self._key, pickle.dumps(invocation))
        # Serve's stream cannot be read with a timeout, and a reader must notice its client leave.
        Thread(target=self._receive, name="sonorant-call", daemon=True).start()
        try:
            self._actor = self._next(time.monotonic() + PLACEMENT_SECONDS)
        except Exception:
            self.close()
            raise

    def items(self) -> Generator[Any]:
        """Raises if the work fails or its replica is lost. Closing cancels the work."""
        try:
            read = 0
            while (item := self._next()) is not End:
                read += 1
                if read % (WINDOW // 2) == 0:
                    self._send(Credit(WINDOW // 2))
                yield item
        finally:
            self.close()

    def invoke(self, invocation: Invocation) -> None:
        """Call a method of the `SpeechStream` that this call opened, and wait for it."""
        with _explained():
            if error := ray.get(self._send(invocation)):
                raise error

    def close(self) -> None:
        self._closed = True
        # Cancelling a request that was never placed raises the reason, which the reader has had.
        with suppress(Exception):
            self._response.cancel()

    def _send(self, message: Invocation | Credit) -> Any:
        return self._actor.__ray_call__.remote(deliver, self._key, message)

    def _receive(self) -> None:
        try:
            with _explained():
                for item in self._response:
                    self._arrived.put(item)
            self._arrived.put(End)
        except Exception as error:
            self._arrived.put(error)

    def _next(self, deadline: float = math.inf) -> Any:
        def poll(timeout: float) -> list[Any]:
            with suppress(Empty):
                return [self._arrived.get(timeout=timeout)]
            if time.monotonic() > deadline:
                raise Unavailable(f"no replica had room for {PLACEMENT_SECONDS} s")
            return []

        (item,) = self._caller.wait(poll)
        if isinstance(item, Exception):
            raise item
        return item


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except BackPressureError:
        raise Unavailable("the queue is full: every replica is busy") from None
    except RequestCancelledError:
        raise Unavailable(CANCELLED) from None
    except RayActorError:
        raise Unavailable("the replica that had this request was lost") from None


@dataclass(frozen=True)
class Scaling:
    """The flags of `sonorant cluster`."""

    name: str
    min_replicas: int
    max_replicas: int
    cpus: float
    gpus: float
    requests: int
    """How many one replica takes at once. Serve aims for half of that."""

    def __post_init__(self) -> None:
        if self.max_replicas < self.min_replicas:
            raise InvalidInput("--max-replicas is less than --min-replicas")


class Application:
    """Safe to use from any thread. One of its own starts the replicas and watches them."""

    def __init__(
        self, build: Callable[[], Synthesizer], settings: Settings, scaling: Scaling
    ) -> None:
        self._name = scaling.name
        self._replicas = serve.deployment(
            Replica,
            autoscaling_config={
                "min_replicas": scaling.min_replicas,
                "max_replicas": scaling.max_replicas,
                "target_ongoing_requests": scaling.requests / 2,
            },
            ray_actor_options={"num_cpus": scaling.cpus, "num_gpus": scaling.gpus},
            max_ongoing_requests=scaling.requests,
            max_queued_requests=settings.max_queue,
            graceful_shutdown_wait_loop_s=0.5,
            graceful_shutdown_timeout_s=600,  # a scale-down must not cut a chapter
            logging_config={"log_level": "WARNING", "enable_access_log": False},
        ).bind(build)
        self._handle: Future[Any] = Future()
        self._running = True
        self._closed = Event()

    def start(self) -> None:
        Thread(target=self._run, name="sonorant-cluster", daemon=True).start()

    def wait_until_ready(self) -> None:
        self._handle.result()

    def health(self) -> Health:
        if self._closed.is_set():
            return "stopping"
        if not self._handle.done():
            return "warming_up"
        return "ok" if self._running and not self._handle.exception() else "failed"

    def close(self) -> None:
        self._closed.set()
        serve.delete(self._name)

    def call(self, voice_key: bytes, invocation: Invocation, caller: Caller) -> Call:
        """Start work on a replica, preferring one that has had the voice, if a key is given."""
        if (state := self.health()) != "ok":
            raise Unavailable("no replica is running" if state == "failed" else UNHEALTHY[state])
        routing_id = str(zlib.crc32(voice_key) % _ROUTING_IDS) if voice_key else ""
        handle = self._handle.result().options(multiplexed_model_id=routing_id)
        return Call(handle, invocation, caller)

    def _run(self) -> None:
        try:
            serve.start(proxy_location="Disabled", logging_config={"log_level": "WARNING"})
            handle = serve.run(self._replicas, name=self._name, route_prefix=None)
        except Exception as error:
            # Serve's message is the replica's traceback, which ends with the cause.
            cause = str(error).strip().rpartition("\n")[2]
            self._handle.set_exception(ModelError(f"the replicas did not start: {cause}"))
            return
        self._handle.set_result(handle.options(stream=True))
        while not self._closed.wait(_WATCH_SECONDS):
            self._running = self._any_running()

    def _any_running(self) -> bool:
        try:
            deployments = serve.status().applications[self._name].deployments.values()
        except Exception as error:
            logger.warning("Serve has no status for %r: %r", self._name, error)
            return False
        counts: list[dict[Any, int]] = [deployment.replica_states for deployment in deployments]
        return any(by_state.get("RUNNING") for by_state in counts)
