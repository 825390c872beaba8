"""The two ends of a live socket, in memory."""

import math
from collections import deque
from collections.abc import Callable
from threading import Condition

from websockets.exceptions import ConnectionClosed

from sonorant.api.http.context import SocketClosed

Message = bytes | str

_CAPACITY = 16
"""Unread messages. A sender then waits, so speech is made no faster than it is read."""


class _Channel:
    """Messages one way. Those that were sent before it closed can still be read."""

    def __init__(self) -> None:
        self._messages: deque[Message] = deque()
        self._changed = Condition()
        self._closed = False

    def put(self, message: Message) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or len(self._messages) < _CAPACITY)
            if self._closed:
                raise SocketClosed
            self._messages.append(message)
            self._changed.notify_all()

    def get(self, timeout: float | None) -> Message | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._closed or self._messages, timeout):
                return None
            if not self._messages:
                raise SocketClosed
            self._changed.notify_all()
            return self._messages.popleft()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()


class _End:
    def __init__(self, incoming: _Channel, outgoing: _Channel) -> None:
        self._incoming = incoming
        self._outgoing = outgoing

    def close(self, code: int = 1000, reason: str = "") -> None:
        self._incoming.close()
        self._outgoing.close()


class ServerEnd(_End):
    """The app's `WebSocket`."""

    pinged_at = -math.inf

    def send(self, message: Message) -> None:
        self._outgoing.put(message)

    def receive(self, timeout: float, count: Callable[[int], None]) -> Message | None:
        """The message is in this process's memory already, so it is not counted."""
        return self._incoming.get(timeout)


class ClientEnd(_End):
    """The client's `Socket`, which fails as a connection of the `websockets` package does."""

    def send(self, message: Message) -> None:
        try:
            self._outgoing.put(message)
        except SocketClosed:
            raise ConnectionClosed(None, None) from None

    def recv(self, timeout: float | None) -> Message:
        try:
            message = self._incoming.get(timeout)
        except SocketClosed:
            raise ConnectionClosed(None, None) from None
        if message is None:
            raise TimeoutError
        return message


def socket_pair() -> tuple[ClientEnd, ServerEnd]:
    to_client, to_server = _Channel(), _Channel()
    return ClientEnd(to_client, to_server), ServerEnd(to_server, to_client)
