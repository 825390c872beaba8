"""What the two clients share of HTTP: settings, what a failure means, and when to try again."""

import os
import random
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from sonorant_client import errors
from sonorant_client.schema import REFINED

DEFAULT_URL = "http://127.0.0.1:8080"
DEFAULT_TIMEOUT = 600.0
DEFAULT_RETRIES = 3

_CONNECT_SECONDS = 10.0
_LONGEST_RETRY_SECONDS = 30.0
_POLL_SECONDS = 0.2
_REFINEMENT_SECONDS = 3600.0


def client_arguments(base_url: str, api_key: str | None, timeout: float | None) -> dict[str, Any]:
    if api_key is None:
        # A server started from the same shell may list several keys there.
        api_key = os.environ.get("SONORANT_API_KEY", "").split(",")[0]
    api_key = api_key.strip()
    if not (api_key.isascii() and api_key.isprintable()):
        raise ValueError("an API key is made of printable ASCII characters")
    return {
        "base_url": _server_url(base_url),
        "headers": {"Authorization": f"Bearer {api_key}"} if api_key else {},
        "timeout": httpx.Timeout(timeout, connect=_CONNECT_SECONDS),
    }


def _server_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL as error:
        raise ValueError(f"{text!r} is not a URL: {error}") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError(f"{text!r} is not a URL like {DEFAULT_URL}")
    return url


def read_timeout(http: httpx.Client | httpx.AsyncClient, *, refining: bool) -> float | None:
    """The server is silent while it refines a voice, and other voices may be ahead of this one."""
    limit = http.timeout.read
    return max(limit, _REFINEMENT_SECONDS) if refining and limit is not None else limit


def show_warning(warning: str | None, refinement: str | None = None) -> None:
    """What the server says beside a reply. `refinement` is its answer to `refine`."""
    if warning:
        warnings.warn(warning, errors.SonorantWarning, stacklevel=2)
    if refinement and refinement != REFINED:
        message = f"the voice was not refined: {refinement}"
        warnings.warn(message, errors.NotRefinedWarning, stacklevel=2)


@contextmanager
def reaching(url: httpx.URL) -> Iterator[None]:
    try:
        yield
    except httpx.RequestError as error:
        raise no_answer(url, error) from error


def no_answer(url: httpx.URL, error: Exception) -> errors.ConnectionFailed:
    return errors.ConnectionFailed(f"no answer from {url.netloc.decode()}: {_cause(error)}")


@contextmanager
def receiving() -> Iterator[None]:
    try:
        yield
    except httpx.RequestError as error:
        raise errors.StreamCut(f"the reply was cut short: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    return str(error) or type(error).__name__


def error_of(response: httpx.Response) -> errors.APIError:
    try:
        message = str(response.json()["detail"])
    except (ValueError, LookupError, TypeError):  # a proxy's own page, say
        message = response.reason_phrase
    return api_error(response.status_code, message)


def api_error(status: int, message: str) -> errors.APIError:
    named = {
        401: errors.AuthenticationError,
        404: errors.NotFound,
        409: errors.Conflict,
        503: errors.Unavailable,
    }
    classes = {4: errors.InvalidRequest, 5: errors.ServerError}
    return (named.get(status) or classes.get(status // 100, errors.APIError))(status, message)


class Retries:
    """The attempts at one call."""

    def __init__(self, allowed: int) -> None:
        self._allowed = allowed
        self._made = 0

    def pause_after(self, refusal: httpx.Response) -> float:
        """How long to wait before the next attempt. If there is to be none, raise the error."""
        asked = refusal.headers.get("Retry-After", "")
        pause = float(asked) if asked.isdecimal() else min(0.5 * 2**self._made, 8.0)
        spent = self._made >= self._allowed or pause > _LONGEST_RETRY_SECONDS
        if refusal.status_code != 503 or spent:
            raise error_of(refusal)
        self._made += 1
        # Jitter keeps clients that were refused together from coming back together.
        return pause * random.uniform(1.0, 1.25)


class Readiness:
    """The polls of one wait for a healthy server."""

    def __init__(self, timeout: float) -> None:
        self._deadline = time.monotonic() + timeout

    def request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
        left = max(self._deadline - time.monotonic(), 1.0)
        return http.build_request("GET", "/v1/health", timeout=left)

    def pause_after(self, error: errors.SonorantError) -> float:
        """How long to wait before the next poll. If there is to be none, raise `error`."""
        # A proxy answers 502 or 504 until the server behind it listens.
        passing = isinstance(error, errors.ConnectionFailed | errors.ServerError)
        if not passing or time.monotonic() >= self._deadline:
            raise error
        return _POLL_SECONDS
