"""What a call can raise, or warn of."""


class SonorantError(Exception):
    """Any failure of a call to the server."""


class ConnectionFailed(SonorantError):
    """The server could not be reached, or did not answer in time."""


class StreamCut(ConnectionFailed):
    """The reply stopped before its end: what has arrived is incomplete."""


class APIError(SonorantError):
    """The server answered with an error."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return f"{self.message} (HTTP {self.status})"


class InvalidRequest(APIError):
    """The text, a reference or an option cannot be used, or is past a limit."""


class AuthenticationError(APIError):
    """The key is missing or wrong."""


class NotFound(APIError):
    """No such voice, or no such route."""


class Conflict(APIError):
    """A voice with that id exists already."""


class ServerError(APIError):
    """The server failed."""


class Unavailable(ServerError):
    """The server is still busy or starting, after every retry."""


class SonorantWarning(UserWarning):
    """The server left something out or changed it, or found a recording poor."""


class NotRefinedWarning(SonorantWarning):
    """A request asked for `refine`, and was spoken in the instant voice. The message says why."""
