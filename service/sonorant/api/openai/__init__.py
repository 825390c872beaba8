"""OpenAI's audio routes, and what Xinference, Kokoro-FastAPI and Open WebUI add to them."""

from sonorant.api.http.routing import Route
from sonorant.api.openai import discovery, kokoro_fastapi, realtime, voices
from sonorant.api.openai.speech import create_speech
from sonorant.api.openai.transcriptions import create_transcription, create_translation

_RECORDINGS = "prompt_speech", "prompt_latent"

ROUTES = (
    Route("POST", "/v1/audio/speech", create_speech, uploads=_RECORDINGS),
    Route("POST", "/v1/audio/transcriptions", create_transcription, uploads=("file",)),
    Route("POST", "/v1/audio/translations", create_translation, uploads=("file",)),
    Route("GET", "/v1/realtime", realtime.realtime),
    Route("GET", "/v1/models", discovery.list_models),
    Route("GET", "/v1/models/{model_id:any}", discovery.describe_model),
    Route("GET", "/v1/audio/models", discovery.list_speech_models, public=True),
    Route("GET", "/v1/audio/voices", voices.list_voices, public=True),
    Route("POST", "/v1/audio/voices", voices.create_voice, admin=True, uploads=("audio_sample",)),
    Route("GET", "/v1/cluster/auth", discovery.cluster_auth, public=True),
    Route("GET", "/v1/test", kokoro_fastapi.probe, public=True),
    Route("POST", "/dev/captioned_speech", kokoro_fastapi.captioned_speech, uploads=_RECORDINGS),
    Route("POST", "/dev/dialogue", kokoro_fastapi.dialogue),
)
