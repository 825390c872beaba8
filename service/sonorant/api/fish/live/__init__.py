"""`/v1/tts/live`: a WebSocket on which speech starts while its text is still arriving."""

from typing import Annotated

from kui.wsgi import HttpResponse

from sonorant.api.fish.live.session import LiveSession


def live() -> Annotated[HttpResponse, {101: {"description": "The WebSocket is open."}}]:
    """Speak text as it arrives

    A WebSocket of msgpack maps or JSON objects. Send the events `start` (with `request`, as for
    `/v1/tts`), any number of `text` and `flush`, and `stop`; or `cancel` at any time. Receive
    `audio` events, any `warning`, `words` if the request has `"timestamps": true`, and `finish`.
    """
    return LiveSession.serve()
