"""The API families that the server answers."""

from sonorant.api import (
    asr,
    chat,
    health,
    invoke,
    live,
    openai_models,
    openai_speech,
    openai_transcriptions,
    openai_voices,
    playground,
    references,
    sdk_voices,
    timestamps,
    tts,
    vqgan,
    xinference,
)

ROUTES = (
    *health.ROUTES,
    *tts.ROUTES,
    *live.ROUTES,
    *timestamps.ROUTES,
    *references.ROUTES,
    *sdk_voices.ROUTES,
    *asr.ROUTES,
    *vqgan.ROUTES,
    *chat.ROUTES,
    *invoke.ROUTES,
    *openai_speech.ROUTES,
    *openai_transcriptions.ROUTES,
    *openai_models.ROUTES,
    *openai_voices.ROUTES,
    *xinference.ROUTES,
    *playground.ROUTES,
)
