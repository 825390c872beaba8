"""The synchronous and asynchronous clients stay in step."""

import inspect

from sonorant_client import AsyncClient, Client


def signatures(client):
    methods = inspect.getmembers(client, inspect.isfunction)
    return {
        name.replace("aclose", "close"): str(inspect.signature(method))
        for name, method in methods
        if name == "__init__" or not name.startswith("_")
    }


def test_the_sync_and_async_clients_have_the_same_signatures():
    asynchronous = {
        name: signature.replace("AsyncGenerator", "Generator").replace(", None]", ", None, None]")
        for name, signature in signatures(AsyncClient).items()
    }
    # The intended differences: live text and audio may be async iterables, as may a session.
    async_texts = "collections.abc.AsyncIterable[str | sonorant_client._options.Flush] | "
    asynchronous["live"] = asynchronous["live"].replace(async_texts, "")
    async_audio = "collections.abc.AsyncIterable[bytes] | "
    asynchronous["listen"] = asynchronous["listen"].replace(async_audio, "")
    asynchronous["live_session"] = asynchronous["live_session"].replace("Async", "")
    assert asynchronous == signatures(Client)
