"""The API families that the server answers."""

from sonorant.api import health, live, tts

ROUTES = (
    *health.ROUTES,
    *tts.ROUTES,
    *live.ROUTES,
)
