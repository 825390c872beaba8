"""Every failure that a user is told about. The message names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class SonorantError(Exception):
    """A failure whose message is fit to show to the user."""


class InvalidInput(SonorantError):
    """The text, audio or an option cannot be used as given."""


class Unsupported(InvalidInput):
    """The input is well formed, but the loaded model cannot do what it asks."""


class TooLarge(InvalidInput):
    """The input is past a stated limit."""


class NoImprovement(SonorantError):
    """Refinement ran, but its voice was no nearer the speaker than the instant one."""


class UnknownVoice(SonorantError):
    """No voice has that id."""


class UnknownModel(SonorantError):
    """The server does not serve that model."""


class VoiceExists(SonorantError):
    """Another voice has that id."""


class StorageError(SonorantError):
    """The voices folder, or a file in it, could not be read or written."""


class Unavailable(SonorantError):
    """The queue is full, or the server is starting or stopping: worth another try."""


class ModelError(SonorantError):
    """A model could not be downloaded or loaded."""


class EngineFailure(SonorantError):
    """The engine failed in the middle of a job."""


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Say which clip or file an error is about."""
    try:
        yield
    except InvalidInput as error:
        raise type(error)(f"{subject}: {error}") from None


def describe(error: BaseException) -> str:
    """An error that nobody expected, with its kind."""
    return f"{type(error).__name__}: {error}"


def first_line(error: BaseException) -> str:
    """A library's error in few enough words to quote."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
