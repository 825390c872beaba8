"""A client for Sonorant, and the definition of its requests."""

from sonorant_client._async import AsyncClient
from sonorant_client._options import SpeechOptions
from sonorant_client._sync import Client
from sonorant_client.errors import (
    APIError,
    AuthenticationError,
    ConnectionFailed,
    InvalidRequest,
    NotFound,
    ServerError,
    SonorantError,
    StreamCut,
    Unavailable,
)
from sonorant_client.schema import Prosody, ServeReferenceAudio, ServeTTSRequest

__all__ = [
    "APIError",
    "AsyncClient",
    "AuthenticationError",
    "Client",
    "ConnectionFailed",
    "InvalidRequest",
    "NotFound",
    "Prosody",
    "ServeReferenceAudio",
    "ServeTTSRequest",
    "ServerError",
    "SonorantError",
    "SpeechOptions",
    "StreamCut",
    "Unavailable",
]
