"""Routes as plain data, and how they become Kui's."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, cast

from kui.wsgi import HttpResponse, HttpRoute, HttpView, request

from sonorant.api.http import access
from sonorant.api.http.bodies import Request
from sonorant.api.http.context import ROUTE_KEY
from sonorant.api.http.errors import error_response

View = Callable[..., Any]


@dataclass(frozen=True)
class Route:
    method: Literal["GET", "POST", "PATCH", "DELETE"]
    path: str
    view: View
    """A Kui view. Its docstring and annotations are its entry in the API docs."""
    public: bool = False
    """Whether it answers without a key."""
    admin: bool = False
    """Whether it changes the stored voices, which a key with the role `speak` may not."""
    uploads: tuple[str, ...] = ()
    """The fields of its body that take the files of a multipart form."""


def kui_routes(routes: Iterable[Route]) -> Iterator[HttpRoute[Any]]:
    """One Kui route for each path. Kui modifies its routes, so each app needs new ones."""
    by_path: dict[str, dict[str, View]] = {}
    for route in routes:
        views = by_path.setdefault(route.path, {})
        if route.method.lower() in views:
            raise ValueError(f"{route.method} {route.path} is routed twice")
        views[route.method.lower()] = _guarded(route)
        if route.method == "GET":
            views["head"] = _guarded(route)
    for path, views in by_path.items():
        yield HttpRoute(path, type("Resource", (_Resource,), {**views, "pattern": path}), name=None)


class _Resource(HttpView):
    """The views of one path, as attributes named for their methods. Kui makes one per request."""

    pattern: str

    def __init__(self) -> None:
        request[ROUTE_KEY] = self.pattern

    def http_method_not_allowed(self) -> HttpResponse:
        allowed = ", ".join(name.upper() for name in self.HTTP_METHOD_NAMES if hasattr(self, name))
        return error_response(405, f"this path takes {allowed}", {"Allow": allowed})


def _guarded(route: Route) -> View:
    """The view behind its access checks, which run before the body is read."""

    def middleware(view: View) -> View:
        def guarded() -> Any:
            access.check(public=route.public, admin=route.admin)
            response = view()
            cast(Request, request).release_body()
            return response

        return guarded

    # Applied with `@`, a middleware's wrapper inherits the view's entry in the docs.
    return (HttpRoute(route.path, route.view, name=None) @ middleware).endpoint
