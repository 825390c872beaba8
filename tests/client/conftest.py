"""Both clients behind one blocking interface, and a server that answers from a script."""

import asyncio
import inspect
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from sonorant_client import AsyncClient, Client


class Blocking:
    """Runs an `AsyncClient`'s coroutines and generators on a loop of its own."""

    def __init__(self, client):
        self._client = client
        self._runner = asyncio.Runner()

    def __getattr__(self, name):
        def call(*arguments, **options):
            result = getattr(self._client, name)(*arguments, **options)
            return self._iterate(result) if inspect.isasyncgen(result) else self._wait(result)

        return call

    def close(self):
        self._wait(self._client.aclose())
        self._runner.close()

    def _wait(self, awaitable):
        return self._runner.get_loop().run_until_complete(awaitable)

    def _iterate(self, generator):
        try:
            while (item := self._wait(anext(generator, None))) is not None:
                yield item
        finally:
            self._wait(generator.aclose())


@pytest.fixture(params=["sync", "async"])
def connect(request, monkeypatch):
    monkeypatch.delenv("SONORANT_API_KEY", raising=False)
    clients = []

    def connect(*arguments, **options):
        if request.param == "sync":
            clients.append(Client(*arguments, **options))
        else:
            clients.append(Blocking(AsyncClient(*arguments, **options)))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


class ScriptedHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(
            SimpleNamespace(path=self.path, headers=self.headers, body=body)
        )
        status, headers, content = self.server.replies.pop(0)
        self.send_response(status)
        for name, value in {
            "Content-Length": len(content),
            "Connection": "close",
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = answer

    def log_message(self, *arguments):
        pass


@pytest.fixture
def scripted():
    """Gives each request the next `(status, headers, content)` of `replies`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedHandler) as server:
        server.replies, server.requests = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()
