"""`/v1/tts/live`: a WebSocket on which speech starts while its text is still arriving."""

from typing import Annotated

from kui.wsgi import HttpResponse

from sonorant.api.fish.live.session import LiveSession
from sonorant.api.http import access, context
from sonorant.errors import Unavailable


def live() -> Annotated[HttpResponse, {101: {"description": "The WebSocket is open."}}]:
    """Speak text as it arrives

    A WebSocket of msgpack maps or JSON objects. Send the events `start` (with `request`, as for
    `/v1/tts`), any number of `text` and `flush`, and `stop`; or `cancel` at any time. Receive
    `audio` events, any `warning`, `words` if the request has `"timestamps": true`, and `finish`.
    """
    access.require_known_origin()  # browsers apply no CORS to WebSockets
    state, peer = context.app_state(), context.peer()
    if not state.live_slots.acquire(blocking=False):
        raise Unavailable(f"too many live sockets: the limit is {state.settings.live_max_sockets}")
    try:
        LiveSession(peer.upgrade(), state, peer).run()
    finally:
        state.live_slots.release()
    return HttpResponse()
