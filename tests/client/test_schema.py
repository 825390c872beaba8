import base64
import subprocess
import sys

import ormsgpack
import pytest
from pydantic import ValidationError

from sonorant_client import ServeReferenceAudio, ServeTTSRequest
from sonorant_client._options import build_request, wire_fields

AUDIO = bytes(range(256))


def parse(**fields):
    return ServeTTSRequest.model_validate({"text": "Hi.", **fields})


def test_a_request_survives_msgpack_and_json():
    request = parse(references=[ServeReferenceAudio(audio=AUDIO, text="Hello.")], opus_bitrate=32)
    packed = ormsgpack.packb(request, option=ormsgpack.OPT_SERIALIZE_PYDANTIC)
    assert ormsgpack.unpackb(packed)["references"] == [{"audio": AUDIO, "text": "Hello."}]
    assert parse(**ormsgpack.unpackb(packed)) == request
    assert ServeTTSRequest.model_validate_json(request.model_dump_json()) == request


def test_nulls_mean_the_default_and_unknown_fields_are_ignored():
    nulls = dict.fromkeys(ServeTTSRequest.model_fields.keys() - {"text"})
    assert parse(**nulls, features=["quality-guard"]) == parse()
    assert parse(prosody={"speed": None, "normalize_loudness": True}) == parse()


@pytest.mark.parametrize("format", ["mulaw", "alaw"])
def test_telephone_formats_are_at_8000_hz_unless_a_rate_is_chosen(format):
    request = parse(format=format, sample_rate=None)
    assert request.sample_rate == 8_000
    assert "sample_rate" not in wire_fields(request)
    assert wire_fields(parse(format=format, sample_rate=44_100))["sample_rate"] == 44_100
    assert build_request(request, {"format": "wav"}, streaming=False).sample_rate == 44_100


def test_a_string_is_never_opened_as_a_path():
    with pytest.raises(ValidationError, match="base64"):
        parse(references=[{"audio": __file__}])


def test_base64_may_be_wrapped():
    reference = parse(references=[{"audio": base64.encodebytes(AUDIO).decode()}]).references[0]
    assert (reference.audio, reference.text) == (AUDIO, "")


@pytest.mark.parametrize(
    ("field", "sent", "read"),
    [
        ("top_p", 0, 0.1),
        ("temperature", 7, 1.0),
        ("repetition_penalty", 0, 0.9),
        ("use_memory_cache", "on-demand", "on"),
        ("use_memory_cache", "never", "off"),
        ("opus_bitrate", 32, 32_000),
        ("opus_bitrate", 32_000, 32_000),
        ("opus_bitrate", -1000, None),
        ("mp3_bitrate", 128, 128_000),
        ("chunk_length", "200", 200),
        ("reference_id", "", None),
        ("streaming", None, None),
        ("streaming", False, False),
    ],
)
def test_what_clients_send_is_understood(field, sent, read):
    assert getattr(parse(**{field: sent}), field) == read


@pytest.mark.parametrize(
    "fields",
    [
        {"text": None},
        {"format": "wma"},
        {"prosody": {"speed": 0}},
        {"prosody": {"volume": float("nan")}},
        {"sample_rate": 0},
        {"references": [{"audio": "clips/me.wav"}]},
    ],
)
def test_what_cannot_be_honoured_is_refused(fields):
    with pytest.raises(ValidationError, match=next(iter(fields))):
        parse(**fields)


def test_the_client_imports_nothing_heavy_or_optional():
    script = "import sys, sonorant_client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "httpx" in loaded
    assert not {"torch", "numpy", "sonorant", "websockets"} & set(loaded)
