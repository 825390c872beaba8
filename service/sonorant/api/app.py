"""The WSGI application."""

import threading
from typing import cast
from wsgiref.types import WSGIApplication

from kui.exceptions import RequestValidationError
from kui.wsgi import FactoryClass, HTTPException, Kui

from sonorant.api import fish, health, openai, playground
from sonorant.api.http import errors
from sonorant.api.http.access import with_cors
from sonorant.api.http.bodies import Request
from sonorant.api.http.context import AppState
from sonorant.api.http.keys import Keys
from sonorant.api.http.openapi import docs_routes
from sonorant.api.http.routing import Route, kui_routes
from sonorant.settings import Settings
from sonorant.synthesis.synthesizer import Synthesizer

ROUTES = (*health.ROUTES, *fish.ROUTES, *openai.ROUTES, *playground.ROUTES)


def create_app(service: Synthesizer, settings: Settings, *extra: Route) -> WSGIApplication:
    routes = (*ROUTES, *extra)
    app = Kui(
        routes=kui_routes((*routes, *docs_routes(routes))),
        factory_class=FactoryClass(http=Request),
        # Kui has handlers of its own for the first two, which `Exception` would not replace.
        exception_handlers={
            HTTPException: errors.handle,
            RequestValidationError: errors.handle,
            Exception: errors.handle,
            404: errors.no_such_path,
        },
    )
    live_slots = threading.Semaphore(settings.live_max_sockets)
    app.state.shared = AppState(service, settings, Keys(settings), live_slots)
    return with_cors(cast(WSGIApplication, app), settings.cors_origins)
