"""What a request's line in the log leaves out, and whom it blames."""

import logging

import httpx
import pytest

from tests.support import raw
from tests.support.fakes import DEADLINE, wait_until
from tests.support.serving import make_server, serving


@pytest.fixture
def requests(caplog):
    caplog.set_level(logging.INFO, "sonorant.server.logs")
    return lambda: [record for record in caplog.records if record.name == "sonorant.server.logs"]


def test_no_password_in_a_request_target_is_logged(synthesizer, requests):
    private = [
        "GET http://user:SECRET@host/v1/tts",
        "GET http://user:a/SECRET?b@host/",
        "GET //user:SECRET@host/v1/tts",
        "CONNECT user:SECRET@host:443",
        "GET /model/a@b?key=SECRET",
    ]
    with serving(synthesizer) as url:
        for line in private:
            with raw.connect(url) as client:
                client.sendall(f"{line} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
                raw.reply_on(client).read()
        wait_until(lambda: len(requests()) == len(private))
    assert "SECRET" not in repr([(each.getMessage(), each.fields) for each in requests()])
    assert "/model/a@b" in [each.fields["path"] for each in requests()]


@pytest.mark.parametrize(("streaming", "status"), [(False, 503), (True, 200)])
def test_a_reply_that_a_shutdown_cuts_is_not_blamed_on_the_client(
    synthesizer, requests, streaming, status
):
    synthesizer.engine.free_blocks = 3
    synthesizer.engine.gate.close()
    with make_server(synthesizer, shutdown_timeout=0) as server, raw.connect(server.url) as client:
        client.sendall(raw.tts(text="This is going to take a while.", streaming=streaming))
        if streaming:
            raw.reply_on(client)
        assert synthesizer.engine.gate.reached.wait(DEADLINE)
        server.stop()
        (record,) = wait_until(requests)
    assert (record.fields["status"], record.fields["outcome"]) == (status, "shutdown")
    assert "the server's shutdown" in record.getMessage()


def test_health_checks_are_logged_only_when_debugging(synthesizer, requests, caplog):
    caplog.set_level(logging.DEBUG, "sonorant.server.logs")
    with serving(synthesizer) as url:
        for path in ("/health", "/v1/health"):
            httpx.get(url + path, trust_env=False)
        wait_until(lambda: len(requests()) == 2)
    assert {each.levelname for each in requests()} == {"DEBUG"}
