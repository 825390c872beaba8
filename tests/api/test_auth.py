from pathlib import Path

import pytest

from sonorant.api.app import ROUTES
from tests.support.serving import calling

APP = "https://app.example"
PREFLIGHT = {
    "Access-Control-Request-Method": "POST",
    "Access-Control-Request-Headers": "authorization, content-type",
}


@pytest.fixture(scope="module")
def keyed(synthesizer):
    with calling(synthesizer, api_key="first,second") as http:
        yield http


@pytest.fixture(scope="module")
def keyless(synthesizer):
    with calling(synthesizer) as http:
        yield http


def say(http, **headers):
    return http.post("/v1/tts", json={"text": "Hi."}, headers=headers)


@pytest.mark.parametrize("header", ["Bearer first", "Bearer second", "bearer  first"])
def test_any_listed_key_is_let_in(keyed, header):
    assert say(keyed, Authorization=header).status_code == 200


@pytest.mark.parametrize(
    "header", ["", "Bearer", "Bearer firs", "Bearer first,second", "Basic first", b"Bearer \xe9"]
)
def test_anything_else_is_refused(keyed, header):
    reply = say(keyed, Authorization=header)
    assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert "API key" in reply.json()["detail"]


def test_every_route_that_is_not_public_needs_the_key(keyed):
    private = [route for route in ROUTES if not route.public]
    assert private
    for route in private:
        assert keyed.request(route.method, route.path).status_code == 401, route


def test_every_public_route_is_listed_under_keys():
    page = (Path(__file__).parents[2] / "docs/api.md").read_text(encoding="utf-8")
    keys = page.partition("## Keys")[2].partition("\n## ")[0]
    assert [route.path for route in ROUTES if route.public and f"`{route.path}`" not in keys] == []


def test_without_a_key_a_placeholder_passes(keyless):
    assert say(keyless, Authorization="Bearer YOUR_API_KEY").status_code == 200


@pytest.mark.parametrize("origin", [APP, "null", "http://127.0.0.1:1", "http://[", ""])
def test_without_a_key_a_foreign_page_cannot_post(keyless, origin):
    reply = say(keyless, Origin=origin)
    assert reply.status_code == 403
    assert "SONORANT_CORS_ORIGINS" in reply.json()["detail"]


def test_the_servers_own_page_can_post(keyless):
    assert say(keyless, Origin=str(keyless.base_url).rstrip("/")).status_code == 200
    assert say(keyless, Origin="http://localhost:80", Host="localhost:80").status_code == 200


def test_a_dns_name_counts_as_the_servers_own_only_with_a_key(keyless, keyed):
    page = {"Origin": "http://speech.example", "Host": "speech.example"}
    assert say(keyless, **page).status_code == 403
    assert say(keyed, **page, Authorization="Bearer first").status_code == 200


def test_cors_is_off_until_origins_are_named(keyed):
    preflight = keyed.options("/v1/tts", headers=PREFLIGHT | {"Origin": APP})
    for reply in (preflight, say(keyed, Origin=APP, Authorization="Bearer first")):
        assert not any(name.startswith("access-control") for name in reply.headers)


def test_a_named_origin_can_send_its_key_and_read_errors(synthesizer):
    with calling(synthesizer, api_key="first", cors_origins=APP) as http:
        preflight = http.options("/v1/tts", headers=PREFLIGHT | {"Origin": APP})
        assert preflight.status_code == 204
        assert "authorization" in preflight.headers["Access-Control-Allow-Headers"]
        missing = http.get("/nowhere", headers={"Origin": APP})
        for reply in (preflight, missing, say(http, Origin=APP)):
            assert reply.headers["Access-Control-Allow-Origin"] == APP
            assert reply.headers["Vary"] == "Origin"
        assert "Access-Control-Allow-Origin" not in say(http, Origin=APP + ".other").headers


@pytest.mark.parametrize("origins", [APP, "*"])
def test_a_named_origin_can_post_without_a_key(synthesizer, origins):
    with calling(synthesizer, cors_origins=origins) as http:
        assert say(http, Origin=APP).status_code == 200


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.method + route.path)
def test_without_a_key_no_route_answers_to_a_strangers_name(keyless, route):
    reply = keyless.request(route.method, route.path, headers={"Host": "rebound.example:8080"})
    assert (reply.status_code, "SONORANT_CORS_ORIGINS" in reply.text) == (403, True)


@pytest.mark.parametrize("host", ["[::1]:80", "10.0.0.7", "sonorant:80", "host.docker.internal"])
def test_addresses_and_names_of_the_local_network_need_no_key(keyless, host):
    assert keyless.get("/model", headers={"Host": host}).status_code == 200


def test_the_name_of_a_listed_origin_is_the_servers_own(synthesizer):
    with calling(synthesizer, cors_origins=APP) as http:
        hosts = "app.example", "app.example.other.example"
        assert [http.get("/model", headers={"Host": h}).status_code for h in hosts] == [200, 403]
