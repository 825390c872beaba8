import re

import pytest

from sonorant.api.app import ROUTES
from tests.support.fakes import FakeSynthesizer
from tests.support.serving import calling


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    """The docs need neither a key nor a loaded model."""
    with calling(FakeSynthesizer(tmp_path_factory.mktemp("voices")), api_key="k") as client:
        yield client


def test_the_document_describes_the_routes(http):
    document = http.get("/docs/json").json()
    tts = document["paths"]["/v1/tts"]["post"]
    assert set(tts["requestBody"]["content"]) == {"application/json", "application/msgpack"}
    assert set(tts["responses"]) == {"200", "default"}
    assert tts["security"] == [{"key": []}]
    assert set(document["paths"]["/v1/health"]) == {"get", "post"}
    assert document["paths"]["/v1/health"]["get"]["security"] == []
    assert {route.path for route in ROUTES if "{" not in route.path} <= set(document["paths"])


@pytest.mark.parametrize(
    ("path", "field", "only_a_form"),
    [
        ("/v1/references/add", "audio", True),
        ("/model", "voices", True),
        ("/v1/audio/transcriptions", "file", True),
        ("/v1/audio/speech", "prompt_speech", False),
        ("/v1/asr", "audio", False),
    ],
)
def test_uploads_are_described_as_forms(http, path, field, only_a_form):
    content = http.get("/docs/json").json()["paths"][path]["post"]["requestBody"]["content"]
    file = content.pop("multipart/form-data")["schema"]["properties"][field]
    assert file.get("items", file)["format"] == "binary"
    assert bool(content) != only_a_form
    assert "'binary'" not in repr(content)


def test_every_reference_in_the_document_resolves(http):
    reply = http.get("/docs/json")
    named = set(re.findall(r'"\$ref":"#/components/schemas/([^"]+)"', reply.text))
    assert "ServeTTSRequest" in named
    assert named <= set(reply.json()["components"]["schemas"])


def test_the_page_may_load_nothing_from_elsewhere(http):
    policy = http.get("/docs").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';")
    assert not re.search(r"https?:|\*", policy)
    assert http.get("/docs/heartbeat").status_code == 404


def test_a_trailing_slash_leads_to_the_page(http):
    assert http.get("/docs/", follow_redirects=True).url.path == "/docs"
