"""Routes as plain data, and how they become Kui's."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote

from kui.parameters.wrappers import update_wrapper
from kui.wsgi import HttpRoute, HttpView, auto_params, request

from sonorant.api import access
from sonorant.api.context import ROUTE_KEY
from sonorant.api.errors import error_response


@dataclass(frozen=True)
class Route:
    method: Literal["GET", "POST", "PATCH", "DELETE"]
    path: str
    view: Callable[..., Any]
    """A Kui view. Its docstring and annotations are its entry in the API docs."""
    public: bool = False
    """Whether it answers without a key."""
    uploads: tuple[str, ...] = ()
    """The fields of its body that take the files of a multipart form."""


class _Resource(HttpView):
    pattern: str

    def __impl__(self) -> Any:
        request[ROUTE_KEY] = self.pattern
        # Kui's own dispatch would call any attribute that a request names as its method.
        if request.method in self.__methods__:
            return getattr(self, request.method.lower())()
        allowed = ", ".join(self.__methods__)
        return error_response(405, f"this path takes {allowed}", {"Allow": allowed})


def kui_routes(routes: Iterable[Route]) -> Iterator[HttpRoute[Any]]:
    """Kui alters the routes that it is given, so each app gets new ones."""
    by_path: dict[str, dict[str, Callable[[], Any]]] = {}
    for route in routes:
        views = by_path.setdefault(route.path, {})
        if route.method.lower() in views:
            raise ValueError(f"{route.method} {route.path} is routed twice")
        views[route.method.lower()] = _guarded(route)
        if route.method == "GET":
            views["head"] = _guarded(route)
    for path, views in by_path.items():
        yield HttpRoute(path, type("Resource", (_Resource,), {**views, "pattern": path}), name=None)


def _guarded(route: Route) -> Callable[[], Any]:
    view = auto_params(route.view)

    def guarded() -> Any:
        # These come before Kui reads the body, so a refusal saves the upload.
        if not route.public:
            access.require_key()
        if route.method != "GET":
            access.refuse_forgery()
        request["PATH_PARAMS"] = {
            name: unquote(value) if isinstance(value, str) else value
            for name, value in request["PATH_PARAMS"].items()
        }
        return view()

    return update_wrapper(guarded, view)
