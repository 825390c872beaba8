"""A real server on a free loopback port."""

from contextlib import closing, contextmanager

import httpx

from sonorant.server import Server
from sonorant.settings import Settings
from sonorant.synthesis.synthesizer import Synthesizer


class IsolatedSettings(Settings):
    """Deaf to the SONORANT_* variables of whoever runs the tests."""

    refine_voices: bool = False
    """A test that wants voices refined unasked says so, since the real model takes long."""

    @classmethod
    def settings_customise_sources(cls, settings_cls, init_settings, **other_sources):
        return (init_settings,)


def make_server(synthesizer, **settings):
    defaults = {"listen": "127.0.0.1:0", "shutdown_timeout": 1.0}
    return Server(synthesizer, IsolatedSettings(**defaults | settings))


@contextmanager
def serving(synthesizer, **settings):
    """Serve `synthesizer`, which the caller starts and closes, and yield the server's URL."""
    with make_server(synthesizer, **settings) as server:
        yield server.url


@contextmanager
def serving_checkpoint(folder, voices, **settings):
    """Load a checkpoint folder on the CPU, serve it, and yield the synthesizer and the URL."""
    options = IsolatedSettings(model=str(folder), voices=voices, device="cpu", **settings)
    with closing(Synthesizer.from_settings(options)) as synthesizer:
        synthesizer.start(background_work=False)
        synthesizer.wait_until_ready()
        with serving(synthesizer) as url:
            yield synthesizer, url


@contextmanager
def calling(synthesizer, **settings):
    """Serve `synthesizer` and yield an HTTP client for it, which sends no key."""
    with (
        serving(synthesizer, **settings) as url,
        # There is no TLS here, and loading the root certificates is slow.
        httpx.Client(base_url=url, timeout=20, trust_env=False, verify=False) as client,
    ):
        yield client
