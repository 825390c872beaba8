"""A client for Sonorant, and the definition of its requests."""

from sonorant_client._async import AsyncClient
from sonorant_client._options import Flush, SpeechOptions
from sonorant_client._sync import Client
from sonorant_client._timestamps import TimedSpeech
from sonorant_client.errors import (
    APIError,
    AuthenticationError,
    Conflict,
    ConnectionFailed,
    InvalidRequest,
    NotFound,
    ServerError,
    SonorantError,
    StreamCut,
    Unavailable,
)
from sonorant_client.schema import (
    Phrase,
    Prosody,
    ServeChatRequest,
    ServeMessage,
    ServeReferenceAudio,
    ServeResponse,
    ServeStreamResponse,
    ServeTextPart,
    ServeTTSRequest,
    ServeVQPart,
    TimedWord,
    Transcription,
    VoiceState,
)

__all__ = [
    "APIError",
    "AsyncClient",
    "AuthenticationError",
    "Client",
    "Conflict",
    "ConnectionFailed",
    "Flush",
    "InvalidRequest",
    "NotFound",
    "Phrase",
    "Prosody",
    "ServeChatRequest",
    "ServeMessage",
    "ServeReferenceAudio",
    "ServeResponse",
    "ServeStreamResponse",
    "ServeTTSRequest",
    "ServeTextPart",
    "ServeVQPart",
    "ServerError",
    "SonorantError",
    "SpeechOptions",
    "StreamCut",
    "TimedSpeech",
    "TimedWord",
    "Transcription",
    "Unavailable",
    "VoiceState",
]
