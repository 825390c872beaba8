"""Wyoming's events on one socket, within the limits on size and time.

An event is a line of JSON, which may announce more JSON and then a binary payload.
"""

import io
import json
import selectors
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
from sonorant.server.sockets import LINGER_SECONDS, POLL_SECONDS, ClientSocket
from sonorant.settings import Settings


class HungUp(Exception):
    """The client has gone, or has stopped reading."""


class _Header(BaseModel):
    type: str
    data: dict[str, Any] | None = None
    data_length: NonNegativeInt | None = None
    payload_length: NonNegativeInt | None = None


class Connection:
    """One thread at a time may read or ask whether the client has gone. Any may write."""

    def __init__(self, accepted: ClientSocket, client: str, settings: Settings) -> None:
        self.client = client
        self.bytes_sent = 0
        self.count_received: Callable[[int], None] = lambda size: None
        """Is given the size of each piece that arrives, and may wait or raise."""
        self._socket = accepted
        self._settings = settings
        self._unread = bytearray()
        self._write_lock = threading.RLock()
        accepted.before_shutdown_cut = self._announce_shutdown

    def wait_for_event(self, timeout: float, give_up: Callable[[], bool]) -> bool:
        """Whether an event, or the end of the stream, comes before the time is up."""
        deadline = time.monotonic() + timeout
        while not give_up() and time.monotonic() < deadline:
            if self._unread or self._socket.ready(POLL_SECONDS):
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
        with self._write_lock:
            try:
                self._socket.write(encoded.getvalue())
            except OSError:
                raise HungUp from None
            self.bytes_sent += encoded.tell()

    def gone(self) -> bool:
        return self._socket.gone()

    def fail(self, status: int, cause: str, *, linger: float = LINGER_SECONDS) -> None:
        """Send `error` and end the stream, since a client may ignore it and go on waiting."""
        with suppress(HungUp):
            self.write(Error(cause.encode(errors="replace").decode(), code=str(status)))
            self._socket.linger(linger)

    def close(self) -> None:
        self._unread.clear()  # the listener may hold on to this connection for a while yet
        self._socket.close()

    def _announce_shutdown(self) -> None:
        """Make `error` the last event, unless the client has stopped reading."""
        with suppress(HungUp, ValueError):  # the session may have just closed the socket
            has_room = self._socket.ready(0, selectors.EVENT_WRITE)
            if has_room and self._write_lock.acquire(timeout=POLL_SECONDS):
                try:
                    self.write(Error("the server is shutting down", code="503"))
                    self._socket.cut()
                finally:
                    self._write_lock.release()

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
        left = deadline - time.monotonic()
        try:
            data = self._socket.read(left) if left > 0 else None
        except OSError:
            raise HungUp from None
        if data is None:
            raise HTTPException(408, content="an event did not arrive in time")
        if not data:
            raise HungUp
        self.count_received(len(data))
        self._unread += data

    def _parse(self, encoded: bytes) -> dict[str, Any]:
        with suppress(ValueError):
            check_json(text := encoded.decode(), self._settings)
            if isinstance(fields := json.loads(text), dict):
                return fields
        raise InvalidInput("this port takes Wyoming's events, whose parts are JSON objects")

    def _check_size(self, size: int) -> None:
        if size > (limit := self._settings.max_body_bytes):
            raise TooLarge(f"an event is over this server's limit of {limit:,} bytes")
