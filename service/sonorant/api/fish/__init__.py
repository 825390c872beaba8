"""The routes of Fish Speech's server and of Fish Audio's hosted API."""

from sonorant.api.fish import asr, live, reading, references, sdk_voices, tokens, tts
from sonorant.api.http.routing import Route

ROUTES = (
    Route("POST", "/v1/tts", tts.tts),
    Route("GET", "/v1/tts/live", live.live),
    Route("POST", "/v1/tts/stream/with-timestamp", tts.with_timestamps),
    Route("POST", "/v1/reading", reading.read),
    Route("POST", "/v1/references/add", references.add, admin=True, uploads=("audio",)),
    Route("GET", "/v1/references/list", references.list_ids),
    Route("DELETE", "/v1/references/delete", references.delete, admin=True),
    Route("POST", "/v1/references/update", references.update, admin=True),
    Route("POST", "/v1/references/refine", references.refine, admin=True),
    Route("GET", "/v1/references/state", references.state),
    Route("GET", "/v1/references/audio", references.audio, admin=True),
    Route("GET", "/model", sdk_voices.search),
    Route("POST", "/model", sdk_voices.create, admin=True, uploads=("voices",)),
    Route("GET", "/model/{voice_id}", sdk_voices.read),
    Route("PATCH", "/model/{voice_id}", sdk_voices.update, admin=True),
    Route("DELETE", "/model/{voice_id}", sdk_voices.delete, admin=True),
    Route("POST", "/v1/asr", asr.asr, uploads=("audio",)),
    Route("POST", "/v1/vqgan/encode", tokens.encode),
    Route("POST", "/v1/vqgan/decode", tokens.decode),
    Route("POST", "/v1/chat", tokens.chat),
    Route("POST", "/v1/invoke", tts.invoke),
)
