"""A reply that is not streamed. Beyond a few megabytes it waits on disk, not in memory."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from tempfile import SpooledTemporaryFile

from kui.wsgi import request

from sonorant.api import context
from sonorant.audio.encode import complete
from sonorant.errors import StorageError, TooLarge
from sonorant.synthesis.length import least_seconds
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.speech import Speech

_IN_MEMORY_BYTES = 4 * 2**20
_BLOCK_BYTES = 64 * 1024


def whole_audio(speech: Speech, how: SpeechRequest, text: str) -> tuple[Iterator[bytes], int]:
    """The stream joined, with true sizes in its header, as blocks; and its length in bytes."""
    if how.format in ("wav", "pcm"):
        _check_size(2 * speech.sample_rate * least_seconds(text, how.speed))
    file = request.exit_stack.enter_context(SpooledTemporaryFile(_IN_MEMORY_BYTES))  # noqa: SIM115
    try:
        for chunk in speech.chunks():
            _check_size(file.tell() + len(chunk))
            file.write(chunk)
        size = file.tell()
        file.seek(0)
    except OSError as error:
        raise StorageError(
            f"the temporary folder cannot hold the reply ({error.strerror}): stream it"
        ) from None
    read = partial(file.read, _BLOCK_BYTES)
    first = complete(how.format, read(), round(speech.seconds * speech.sample_rate))
    return chain([first], iter(read, b"")), size


def _check_size(size: float) -> None:
    if size > (limit := context.settings().max_reply_bytes):
        raise TooLarge(
            f"the audio is over the limit of {limit:,} bytes for a reply that is not streamed: "
            "stream it, or ask for a compressed format"
        )
