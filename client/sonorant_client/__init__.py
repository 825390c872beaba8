"""A client for Sonorant, and the definition of its requests."""

from sonorant_client._async import AsyncClient
from sonorant_client._options import Flush, SpeechOptions
from sonorant_client._sync import Client
from sonorant_client._timestamps import TimedSpeech
from sonorant_client._turns import ListenOptions, SpeechStarted, Turn
from sonorant_client.errors import (
    APIError,
    AuthenticationError,
    Conflict,
    ConnectionFailed,
    InvalidRequest,
    NotFound,
    NotRefinedWarning,
    ServerError,
    SonorantError,
    SonorantWarning,
    StreamCut,
    Unavailable,
)
from sonorant_client.schema import (
    ListedVoice,
    Phrase,
    Prosody,
    Reading,
    ReadSegment,
    ReadWord,
    ServeChatRequest,
    ServeMessage,
    ServeReferenceAudio,
    ServeResponse,
    ServeStreamResponse,
    ServeTextPart,
    ServeTTSRequest,
    ServeVQPart,
    StrayWord,
    TimedWord,
    Transcription,
    VoiceState,
)

__version__ = "0.2.0"

__all__ = [
    "APIError",
    "AsyncClient",
    "AuthenticationError",
    "Client",
    "Conflict",
    "ConnectionFailed",
    "Flush",
    "InvalidRequest",
    "ListedVoice",
    "ListenOptions",
    "NotFound",
    "NotRefinedWarning",
    "Phrase",
    "Prosody",
    "ReadSegment",
    "ReadWord",
    "Reading",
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
    "SonorantWarning",
    "SpeechOptions",
    "SpeechStarted",
    "StrayWord",
    "StreamCut",
    "TimedSpeech",
    "TimedWord",
    "Transcription",
    "Turn",
    "Unavailable",
    "VoiceState",
]
