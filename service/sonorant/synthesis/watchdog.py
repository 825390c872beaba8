"""Finding out whether the model still speaks, at start-up and whenever its jobs keep failing."""

import logging
from collections.abc import Callable
from threading import Event

from sonorant.errors import EngineFailure, Unavailable

logger = logging.getLogger(__name__)

SEEDS = (0, 1, 2)
"""A language model may run on with one seed, so only failure with all of them counts."""
SECONDS_BETWEEN_PROBES = 1.0


def speak_with_any_seed(speak: Callable[[int], object]) -> None:
    """Raises the last failure if no seed gave speech."""
    for seed in SEEDS:
        try:
            speak(seed)
            return
        except EngineFailure:
            if seed == SEEDS[-1]:
                raise


class Watchdog:
    """Failed jobs may be their requests' fault, so health fails only if a known text does too."""

    def __init__(self, probe_requested: Event) -> None:
        self.failing = False
        self._probe_requested = probe_requested
        self._closed = Event()

    def watch(self, speak: Callable[[int], object]) -> None:
        """Probe whenever that is requested, and then again and again until the model speaks."""
        while (self.failing or self._probe_requested.wait()) and not self._closed.is_set():
            self._probe_requested.clear()
            self._probe(speak)
            self._closed.wait(SECONDS_BETWEEN_PROBES)

    def close(self) -> None:
        self._closed.set()
        self._probe_requested.set()

    def _probe(self, speak: Callable[[int], object]) -> None:
        try:
            speak_with_any_seed(speak)
        except Unavailable:
            self._probe_requested.set()  # A full queue says nothing about the model: ask again.
        except Exception as error:
            if not self.failing:
                logger.error("Health fails until the model speaks again: %s", error)
            self.failing = True
        else:
            if self.failing:
                logger.info("The model speaks again")
            self.failing = False
