"""`/v1/tts/live`: a WebSocket on which speech starts while its text is still arriving."""

from typing import Annotated

from kui.wsgi import HttpResponse

from sonorant.api import access, context
from sonorant.api.live.session import Session
from sonorant.api.routing import Route
from sonorant.errors import Unavailable


def live() -> Annotated[HttpResponse, {101: {"description": "The WebSocket is open."}}]:
    """Speak text as it arrives

    A WebSocket of msgpack maps. Send the events `start` (with `request`, as for `/v1/tts`), any
    number of `text` and `flush`, and `stop`. Receive `audio` events and then `finish`.
    """
    access.require_known_origin()  # browsers apply no CORS to WebSockets
    service, peer = context.service(), context.peer()
    if not service.live_slots.acquire(blocking=False):
        raise Unavailable(
            f"too many live sockets: the limit is {service.settings.live_max_sockets}"
        )
    try:
        Session(peer.upgrade(), service, peer).run()
    finally:
        service.live_slots.release()
    return HttpResponse()


ROUTES = (Route("GET", "/v1/tts/live", live),)
