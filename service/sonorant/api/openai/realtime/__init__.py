"""`/v1/realtime`: OpenAI's WebSocket, on which speech is transcribed turn by turn."""

from typing import Annotated

from kui.wsgi import HttpResponse

from sonorant.api.openai.realtime.session import RealtimeSession


def realtime() -> Annotated[HttpResponse, {101: {"description": "The WebSocket is open."}}]:
    """Transcribe speech as it arrives

    A WebSocket of the JSON events of OpenAI's Realtime API, for its transcription sessions
    (`?intent=transcription`). There is no language model: `response.create` speaks a given text.
    """
    return RealtimeSession.serve()
