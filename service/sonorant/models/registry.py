"""Loading each model at its first use, and evicting idle ones when memory is short."""

import gc
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from threading import RLock
from typing import Any

from cachetools import TTLCache

from sonorant.engines.allocator import return_freed_memory
from sonorant.engines.catalogue import RECOGNISER, Model
from sonorant.engines.loading import load_in_background
from sonorant.errors import ModelError, SonorantError, describe
from sonorant.scheduling.caller import Caller
from sonorant.scheduling.memory import MemoryBudget
from sonorant.scheduling.queue import JobQueue

logger = logging.getLogger(__name__)

Loader = Callable[[Model], Any]
"""Returns the model's engine."""

_IDLE_SECONDS = 30.0
"""A request's audio evicts only a model that has been idle this long. Another model evicts any."""
_FAILURE_SECONDS = 600.0
"""For this long after a model has failed to load, another try at it evicts nothing."""


@dataclass
class _Loaded:
    model: Model
    engine: Future[Any]
    bytes: int
    used_at: float = 0.0


class Registry:
    """The default model is never evicted. Any thread may use it."""

    def __init__(
        self, served: Sequence[Model], load: Loader, queue: JobQueue, memory: MemoryBudget
    ) -> None:
        self.served = served
        self._load = load
        self._queue = queue
        self._memory = memory
        self._lock = RLock()
        self._loaded: dict[str, _Loaded] = {}
        self._failures: TTLCache[str, str] = TTLCache(len(served) + 1, _FAILURE_SECONDS)
        self._capacity = memory.work.capacity
        """For the models and the work together."""
        memory.work.make_room = partial(self._make_room, idle_seconds=_IDLE_SECONDS)

    def engine(self, model: Model, caller: Caller) -> Any:
        """Wait for the model to load. One that failed before is tried again."""
        with self._lock:
            loaded = self._loaded.get(model.name) or self._start_loading(model)
            loaded.used_at = time.monotonic()
        caller.wait(lambda timeout: wait([loaded.engine], timeout).done)
        return loaded.engine.result()

    def _start_loading(self, model: Model) -> _Loaded:
        is_default = model is self.served[0]
        cache_bytes = min(model.cache_bytes, self._memory.total // 4)
        size = cache_bytes + (0 if is_default else model.weight_bytes)
        would_evict = not self._fits(size) and self._loaded.keys() - {self.served[0].name}
        if would_evict and (recent_failure := self._failures.get(model.name)):
            raise ModelError(recent_failure)
        self._make_room(size, idle_seconds=0)
        # The default and the recogniser always load, since the other models' requests need them.
        busy = [name for name in self._loaded if name not in (self.served[0].name, RECOGNISER.name)]
        always_loads = is_default or model is RECOGNISER
        if busy and size > self._memory.work.capacity and not always_loads:
            raise ModelError(f"there is no memory for {model.name} while {busy[0]} is in use")
        load = partial(self._load_or_forget, model, cache_bytes)
        loading = load_in_background(load, gives_way=bool(self._loaded))
        loaded = self._loaded[model.name] = _Loaded(model, loading, size)
        self._update_capacity()
        return loaded

    def _load_or_forget(self, model: Model, cache_bytes: int) -> Any:
        try:
            engine = self._load(model)
            if cache_bytes and hasattr(engine, "limit_caches"):
                engine.limit_caches(cache_bytes)
            with self._lock:
                self._failures.pop(model.name, None)
            return engine
        except BaseException as error:
            failure = str(error)
            if not isinstance(error, SonorantError):
                logger.exception("Loading %s failed", model.name)
                failure = f"{model.name} could not be loaded: {describe(error)}"
            with self._lock:
                del self._loaded[model.name]
                self._failures[model.name] = failure
                self._update_capacity()
            raise ModelError(failure) from error
        finally:
            return_freed_memory()

    def _fits(self, size: int) -> bool:
        return self._memory.work.held + size <= self._memory.work.capacity

    def _make_room(self, size: int, idle_seconds: float) -> None:
        """Evict idle models, the one used longest ago first, until `size` more bytes fit."""
        idle_since = time.monotonic() - idle_seconds
        with self._lock:
            for name in sorted(self._loaded, key=lambda name: self._loaded[name].used_at):
                if not self._fits(size) and self._is_idle(self._loaded[name], idle_since):
                    self._evict(name)

    def _is_idle(self, loaded: _Loaded, since: float) -> bool:
        if loaded.model is self.served[0] or not loaded.engine.done() or loaded.used_at > since:
            return False
        return not self._queue.is_using(loaded.engine.result())

    def _evict(self, name: str) -> None:
        logger.info("Evicting %s, which is idle, to free memory", name)
        engine = self._loaded.pop(name).engine.result()
        if hasattr(engine, "close"):
            engine.close()
        del engine
        gc.collect()
        return_freed_memory()
        self._update_capacity()

    def _update_capacity(self) -> None:
        models = sum(loaded.bytes for loaded in self._loaded.values())
        self._memory.work.capacity = self._capacity - models
