"""A request's body, read within its limits."""

from wsgiref.types import WSGIEnvironment

import h11
from kui.wsgi import HTTPException

from sonorant.errors import InvalidInput, TooLarge
from sonorant.server.connection import SENDER_PATIENCE_SECONDS, Connection, ReadTimeout


class Upload:
    """Stands in for `wsgi.input`. It fails when read, so the app makes the error reply."""

    def __init__(self, connection: Connection, environ: WSGIEnvironment, limit: int) -> None:
        self._connection = connection
        self._source = environ["wsgi.input"]
        self._declared = int(environ.get("CONTENT_LENGTH", 0))
        self._limit = limit
        self._count = 0
        self.unread = self._declared > 0 or "HTTP_TRANSFER_ENCODING" in environ

    def read(self, size: int) -> bytes:
        self._check(self._declared)
        try:
            with self._connection.awaiting_client(SENDER_PATIENCE_SECONDS):
                data: bytes = self._source.read(size)
        except ReadTimeout:
            raise HTTPException(408, content="the body did not arrive in time") from None
        except (h11.RemoteProtocolError, ConnectionError):
            raise InvalidInput("the body is cut short, or its chunks are malformed") from None
        self._count += len(data)
        self._check(self._count)
        self.unread = bool(data)
        return data

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise TooLarge(f"the body is over this server's limit of {self._limit:,} bytes")
