"""The API families that the server answers."""

from sonorant.api import asr, health, live, references, sdk_voices, timestamps, tts

ROUTES = (
    *health.ROUTES,
    *tts.ROUTES,
    *live.ROUTES,
    *timestamps.ROUTES,
    *references.ROUTES,
    *sdk_voices.ROUTES,
    *asr.ROUTES,
)
