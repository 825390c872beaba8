"""Wyoming's events on one socket, within the limits on size and time.

An event is a line of JSON, which may announce more JSON and then a binary payload.
"""

import io
import json
import selectors
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kui.wsgi import HTTPException
from pydantic import BaseModel, NonNegativeInt
from wyoming.error import Error
from wyoming.event import Event, Eventable, write_event

from sonorant.api.http.bodies import check_json
from sonorant.errors import InvalidInput, TooLarge
from sonorant.settings import Settings

POLL_SECONDS = 0.1
_SLICE_BYTES = 64 * 1024
_LINGER_SECONDS = 1.0
# `poll` has no limit on the numbers of its descriptors. Windows lacks it.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class HungUp(Exception):
    """The client has gone, or has stopped reading."""


class _Header(BaseModel):
    type: str
    data: dict[str, Any] | None = None
    data_length: NonNegativeInt | None = None
    payload_length: NonNegativeInt | None = None


class Connection:
    """One thread at a time may read or ask whether the client has gone. Any may write or cut."""

    def __init__(self, accepted: socket.socket, client: str, settings: Settings) -> None:
        self.client = client
        self.bytes_sent = 0
        self.count_received: Callable[[int], None] = lambda size: None
        """Is given the size of each piece that arrives, and may wait or raise."""
        self._socket = accepted
        self._settings = settings
        self._unread = bytearray()
        self._write_lock = threading.Lock()
        self._is_cut = False
        with suppress(OSError):
            accepted.settimeout(settings.write_timeout)
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def wait_for_event(self, timeout: float, give_up: Callable[[], bool]) -> bool:
        """Whether an event, or the end of the stream, comes before the time is up."""
        deadline = time.monotonic() + timeout
        while not give_up() and time.monotonic() < deadline:
            if self._unread or self._readable(POLL_SECONDS):
                return True
        return False

    def read(self) -> Event:
        """The next event, all of which has to come within the idle timeout."""
        deadline = time.monotonic() + self._settings.idle_timeout
        line = self._read_line(deadline)
        header = _Header.model_validate(self._parse(line))
        data_length, payload_length = header.data_length or 0, header.payload_length or 0
        self._check_size(len(line) + data_length + payload_length)
        data = header.data or {}
        if data_length:
            data |= self._parse(self._read_exactly(data_length, deadline))
        return Event(header.type, data, self._read_exactly(payload_length, deadline))

    def write(self, event: Eventable) -> None:
        encoded = io.BytesIO()
        write_event(event.event(), encoded)
        encoded.seek(0)
        with self._write_lock:
            try:
                # In slices, so that the write timeout is for each of them.
                while piece := encoded.read(_SLICE_BYTES):
                    self._socket.sendall(piece)
                    self.bytes_sent += len(piece)
            except OSError:
                raise HungUp from None

    def gone(self) -> bool:
        try:
            return self._is_cut or (self._readable(0) and not self._socket.recv(1, socket.MSG_PEEK))
        except OSError:
            return True

    def fail(self, status: int, cause: str, *, linger: float = _LINGER_SECONDS) -> None:
        """Send `error` and end the stream, since a client may ignore the event and go on waiting.

        Input is then discarded for a moment, because closing with some unread sends a reset, which
        can make the client lose the error.
        """
        deadline = time.monotonic() + linger
        with suppress(HungUp, OSError):
            self.write(Error(cause.encode(errors="replace").decode(), code=str(status)))
            self._socket.shutdown(socket.SHUT_WR)
            while self._readable(deadline - time.monotonic()) and self._socket.recv(_SLICE_BYTES):
                if time.monotonic() > deadline:
                    break

    def cut(self) -> None:
        """End the connection, waking any thread that is blocked on it."""
        self._is_cut = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()

    def _read_line(self, deadline: float) -> bytes:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            self._check_size(searched)
            self._receive(deadline)
        return self._read_exactly(end + 1, deadline)

    def _read_exactly(self, size: int, deadline: float) -> bytes:
        while len(self._unread) < size:
            self._receive(deadline)
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def _receive(self, deadline: float) -> None:
        if (left := deadline - time.monotonic()) <= 0 or not self._readable(left):
            raise HTTPException(408, content="an event did not arrive in time")
        try:
            data = self._socket.recv(_SLICE_BYTES)
        except OSError:
            raise HungUp from None
        if not data:
            raise HungUp
        self.count_received(len(data))
        self._unread += data

    def _readable(self, timeout: float) -> bool:
        with _Selector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            return bool(selector.select(timeout))

    def _parse(self, encoded: bytes) -> dict[str, Any]:
        with suppress(ValueError):
            check_json(text := encoded.decode(), self._settings)
            if isinstance(fields := json.loads(text), dict):
                return fields
        raise InvalidInput("this port takes Wyoming's events, whose parts are JSON objects")

    def _check_size(self, size: int) -> None:
        if size > (limit := self._settings.max_body_bytes):
            raise TooLarge(f"an event is over this server's limit of {limit:,} bytes")
