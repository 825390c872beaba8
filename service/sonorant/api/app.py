"""The WSGI application."""

import threading
from typing import cast
from wsgiref.types import WSGIApplication

from kui.exceptions import RequestValidationError
from kui.wsgi import FactoryClass, HTTPException, Kui

from sonorant.api import errors, families
from sonorant.api.bodies import Request
from sonorant.api.context import Service
from sonorant.api.cors import with_cors
from sonorant.api.docs import docs_routes
from sonorant.api.routing import Route, kui_routes
from sonorant.settings import Settings
from sonorant.synthesis.synthesizer import Synthesizer


def create_app(synthesizer: Synthesizer, settings: Settings, *more: Route) -> WSGIApplication:
    routes = (*families.ROUTES, *more)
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
    app.state.service = Service(synthesizer, settings, live_slots)
    return with_cors(cast(WSGIApplication, app), settings.cors_origins)
