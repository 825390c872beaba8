import os
from contextlib import closing
from pathlib import Path

import pytest
from pydantic import ValidationError

from sonorant.errors import InvalidInput, ModelError
from sonorant.settings import Settings
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.synthesizer import Synthesizer


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SONORANT_")]:
        monkeypatch.delenv(name)


def test_variables_are_read_and_arguments_win(monkeypatch):
    monkeypatch.setenv("SONORANT_API_KEY", "one, 2")
    monkeypatch.setenv("SONORANT_LISTEN", "[::1]:81")
    monkeypatch.setenv("SONORANT_CORS_ORIGINS", "https://App.example/,http://localhost:5173")
    monkeypatch.setenv("SONORANT_FALLBACK_VOICE", "")
    monkeypatch.setenv("SONORANT_CACHE_DIR", "the engine's own")
    settings = Settings()
    assert settings.api_key == ("one", "2")
    assert settings.address == ("::1", 81)
    assert settings.cors_origins == ("https://app.example", "http://localhost:5173")
    assert settings.fallback_voice is None
    assert Settings(api_key=["a,b", "c"]).api_key == ("a", "b", "c")


@pytest.mark.parametrize(
    "fields",
    [
        {"listen": "8080"},
        {"listen": "localhost:65536"},
        {"listen": "http://localhost:8080"},
        {"wyoming": "10200"},
        {"api_key": ""},
        {"api_key": "one,"},
        {"cors_origins": "app.example"},
        {"cors_origins": "https://app.example/page"},
        {"max_queue": 0},
        {"idle_timeout": float("nan")},
    ],
)
def test_bad_values_are_refused_by_name(fields):
    with pytest.raises(ValidationError, match=next(iter(fields))):
        Settings(**fields)


def test_keys_are_never_printed():
    assert "hunter" not in repr(Settings(api_key="hunter2"))
    with pytest.raises(ValidationError) as refusal:
        Settings(api_key="hunter 2")
    assert "hunter" not in str(refusal.value)


def test_the_settings_reach_the_synthesizer(tmp_path):
    lexicon = tmp_path / "lexicon.txt"
    lexicon.write_text("SQL = sequel\n")
    settings = Settings(voices=tmp_path, lexicon=lexicon, model="sopro")
    synthesizer = Synthesizer.from_settings(settings)
    assert synthesizer.settings is settings
    synthesizer.start_without_loading()
    with closing(synthesizer):
        (reading,), _ = synthesizer.read(SpeechRequest(), "SQL")
    assert reading.segment.text == "sequel"


def test_a_wrong_model_or_lexicon_is_found_before_anything_loads(tmp_path):
    with pytest.raises(ModelError, match="kokoro"):
        Synthesizer.from_settings(Settings(model="no-such-model"))
    with pytest.raises(InvalidInput, match="missing"):
        Synthesizer.from_settings(Settings(lexicon=tmp_path / "missing"))


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs/server.md").read_text(encoding="utf-8")
    assert [
        name for name in Settings.model_fields if f"`SONORANT_{name.upper()}`" not in page
    ] == []
