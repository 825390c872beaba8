"""espeak-ng in a child process, so that a crash or a hang in it fails one request at most."""

import json
import logging
import subprocess
import sys
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import espeakng_loader

from sonorant.engines.kokoro.g2p import espeak_child
from sonorant.errors import InvalidInput, ModelError

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 2.0
"""For one clause, which takes about a millisecond. Other jobs that need espeak wait meanwhile."""


class EspeakProcess:
    """Starts its child at first use, and again after the child has died. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: _Child | None = None

    def transcribe(self, texts: Sequence[str], voice: str) -> list[str]:
        """The IPA of each text. Raises `InvalidInput` if the texts crash espeak."""
        with self._lock:
            # The first failure may be of a child that was killed while it was idle.
            for _ in range(2):
                if (written := self._ask(texts, voice)) is not None:
                    return written
            if self._ask(["a"], voice) is None:
                raise ModelError("espeak-ng does not run. Reinstall espeakng-loader.")
        raise InvalidInput("the text has a word that espeak-ng fails on: respell it or remove it")

    def close(self) -> None:
        with self._lock:
            if self._child:
                self._child.stop()
            self._child = None

    def _ask(self, texts: Sequence[str], voice: str) -> list[str] | None:
        """None if the child dies."""
        # It is put back only after it replies, so no exception leaves a reply for the next call.
        child, self._child = self._child or _Child(), None
        line = child.exchange(json.dumps([voice, texts]))
        if not line.endswith("\n"):
            logger.warning("espeak-ng ended with status %s, and will be restarted", child.stop())
            return None
        self._child = child
        written: list[str] | None = json.loads(line)
        if written is None:
            raise ModelError(f"espeak-ng has no voice {voice!r}. Reinstall espeakng-loader.")
        return written


class _Child:
    """One run of the script. It ends with this object, or at the end of its input."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", espeak_child.__file__, espeakng_loader.get_library_path()],
            cwd=Path(espeakng_loader.get_data_path()).parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # espeak's complaints quote the user's text.
            text=True,
            start_new_session=True,  # Ctrl-C must not reach it while the server drains.
        )
        self.stop = weakref.finalize(self, _stop, self._process)

    def exchange(self, request: str) -> str:
        """The line that it answers, which is cut short or empty if it has died or is too slow."""
        assert self._process.stdin and self._process.stdout
        # Killing it ends a blocked write as well as a blocked read, even if it has been stopped.
        deadline = threading.Timer(TIMEOUT_SECONDS, self._process.kill)
        deadline.start()
        try:
            with suppress(OSError):
                print(request, file=self._process.stdin, flush=True)
            return self._process.stdout.readline()
        finally:
            deadline.cancel()


def _stop(process: subprocess.Popen[str]) -> int:
    """Close the pipes, and return the exit status."""
    with suppress(OSError), process:
        process.kill()
    return process.returncode
