"""deploy/nginx.conf, in a real nginx, with two servers that share a voices folder."""

import os
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import ormsgpack
import pytest
from websockets.sync.client import connect

from tests.support.fakes import (
    DEADLINE,
    FakeSynthesizer,
    fake_synthesizer,
    reference_wav,
    wait_until,
)
from tests.support.serving import make_server

NGINX = shutil.which("nginx", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
SITE = Path(__file__).parents[2] / "deploy" / "nginx.conf"
KEY = {"Authorization": "Bearer key"}
SPEECH = {"text": "One two three four five six.", "seed": 1, "streaming": True}
MAIN = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    client_body_temp_path tmp; proxy_temp_path tmp;
    fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    access_log off; include site.conf;
}
"""

pytestmark = pytest.mark.skipif(
    not (NGINX and shutil.which("openssl")), reason="needs nginx and openssl"
)


def configure(folder, port, urls):
    site = SITE.read_text()
    changes = {
        "listen 443": f"listen 127.0.0.1:{port}",
        "127.0.0.1:8081": urls[0].removeprefix("http://"),
        "127.0.0.1:8082": urls[1].removeprefix("http://"),
        "/etc/ssl/sonorant": str(folder),
        "/var/log/nginx": str(folder),
    }
    for old, new in changes.items():
        assert old in site
        site = site.replace(old, new)
    (folder / "site.conf").write_text(site)
    (folder / "nginx.conf").write_text(MAIN)
    certify = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out fullchain.pem"
    )
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def start(tmp_path):
    def start(*synthesizers):
        for synthesizer in synthesizers:
            stack.enter_context(synthesizer)
        servers = [stack.enter_context(make_server(one, api_key="key")) for one in synthesizers]
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        configure(tmp_path, port, [server.url for server in servers])
        command = [NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
        stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        wait_until(lambda: listening(port))
        tls = ssl.create_default_context(cafile=tmp_path / "fullchain.pem")
        url = f"https://127.0.0.1:{port}"
        http = httpx.Client(
            base_url=url, headers=KEY, verify=tls, trust_env=False, timeout=DEADLINE
        )
        return SimpleNamespace(url=url, tls=tls, http=stack.enter_context(http), servers=servers)

    with ExitStack() as stack:
        yield start


@pytest.fixture
def pair(tmp_path):
    return [fake_synthesizer(tmp_path / "voices") for _ in range(2)]


def test_audio_arrives_before_the_rest_is_made_and_a_hang_up_ends_the_job(start, pair):
    proxy = start(*pair)
    for synthesizer in pair:
        synthesizer.engine.free_blocks = 2
        synthesizer.engine.gate.close()
    with proxy.http.stream("POST", "/v1/tts", json=SPEECH) as reply:
        chunks = reply.iter_bytes()
        assert next(chunks).startswith(b"RIFF")
        assert sum(synthesizer.queue_depth for synthesizer in pair) == 1
    wait_until(lambda: not any(synthesizer.queue_depth for synthesizer in pair))


def test_a_cut_stream_is_an_error_at_the_client(start, pair):
    proxy = start(*pair)
    for synthesizer in pair:
        synthesizer.engine.fail_on_block = 4
    with proxy.http.stream("POST", "/v1/tts", json=SPEECH) as reply:
        assert reply.status_code == 200
        with pytest.raises(httpx.RemoteProtocolError, match="incomplete"):
            reply.read()


def test_a_live_socket_opens_from_a_page_that_the_proxy_serves(start, pair):
    proxy = start(*pair)
    address = proxy.url.replace("https", "wss") + "/v1/tts/live"
    options = {"ssl": proxy.tls, "additional_headers": KEY, "origin": proxy.url, "proxy": None}
    request = {"text": "Hello there, you.", "format": "pcm"}
    with connect(address, **options) as live:
        events = iter(lambda: ormsgpack.unpackb(live.recv(DEADLINE)), None)
        live.send(ormsgpack.packb({"event": "start", "request": request}))
        live.send(ormsgpack.packb({"event": "flush"}))
        assert next(events)["event"] == "audio"
        assert not live.socket.session.has_ticket  # one would have raced with the handshake
        live.send(ormsgpack.packb({"event": "stop"}))
        last = next(event for event in events if event["event"] != "audio")
        assert last == {"event": "finish", "reason": "stop"}


def test_a_voice_added_through_one_server_speaks_on_both(start, pair):
    proxy = start(*pair)
    audio = reference_wav(seconds=40)  # past nginx's usual limit of 1 MB
    form = {"data": {"id": "dora", "text": "Hello."}, "files": {"audio": audio}}
    assert proxy.http.post("/v1/references/add", **form).status_code == 200
    replies = set()

    def both_have_spoken():
        reply = proxy.http.post("/v1/tts", json=SPEECH | {"reference_id": "dora"})
        replies.add(reply.raise_for_status().content)
        return all(synthesizer.engine.spoken for synthesizer in pair)

    wait_until(both_have_spoken)
    assert len(replies) == 1


def test_a_server_that_is_warming_up_or_down_is_passed_over(start, tmp_path):
    proxy = start(FakeSynthesizer(tmp_path / "voices"), fake_synthesizer(tmp_path / "voices"))
    assert {proxy.http.post("/v1/tts", json=SPEECH).status_code for _ in range(4)} == {200}
    proxy.servers[0].stop()
    assert {proxy.http.post("/v1/tts", json=SPEECH).status_code for _ in range(4)} == {200}


def test_when_no_server_can_speak_the_client_is_told_to_retry(start, tmp_path):
    proxy = start(*(FakeSynthesizer(tmp_path / "voices") for _ in range(2)))
    for _ in range(3):
        reply = proxy.http.post("/v1/tts", json=SPEECH)
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
