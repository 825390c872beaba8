"""What has been released may only be added to. The tests share one real server."""

import inspect
import shutil
from types import SimpleNamespace

import pytest

from sonorant_client import AsyncClient, Client
from tests.surface import facts
from tests.surface.collect import RELEASED, collect, real_server
from tests.surface.test_released_files import FILES, TRANSCRIPTS, speech


def snapshot(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in (folder, *folder.rglob("*"))
    }


@pytest.fixture(scope="module")
def kokoro(tmp_path_factory):
    """The real model, with the released files and copies of `narrator`, one without its style."""
    folder = tmp_path_factory.mktemp("released")
    voices = shutil.copytree(FILES / "voices", folder / "voices")
    for name in ("copy", "unrefined"):
        shutil.copytree(voices / "narrator", voices / name)
    (voices / "unrefined" / "voice.json").unlink()
    before = snapshot(voices)
    with real_server(folder, "--lexicon", FILES / "lexicon.txt") as server:
        yield SimpleNamespace(server=server, http=server.http, voices=voices, before=before)


def test_kokoro_speaks_with_the_refined_style(kokoro):
    refined, copy, unrefined = (
        speech(kokoro.http, "The tide is out.", reference_id=name)
        for name in ("narrator", "copy", "unrefined")
    )
    assert refined == copy
    assert refined != unrefined


def test_listing_and_speaking_change_no_file(kokoro):
    assert kokoro.http.get("/model").json()["total"] == 4
    for name in TRANSCRIPTS:
        speech(kokoro.http, "Hello.", reference_id=name)
    assert snapshot(kokoro.voices) == kokoro.before


@pytest.mark.parametrize(
    ("written", "sounds_like"),
    [
        ("NGINX", "engine ex"),
        ("San Jose", "san ho zay"),
        ("重庆", "虫庆"),
        ("US", "United States"),
        ("approx. ten", "roughly ten"),
        ("SQL", "sequel"),
        ("GIF", "jiff"),
        ("kubectl", "cube control"),
        ("PyPI", "pie pea eye"),
        ("Nguyen", "win"),
        ("C#", "see sharp"),
        ("Siobhán", "Chevonne"),  # The lexicon gives both the same IPA.
    ],
)
def test_each_form_of_lexicon_entry_is_obeyed(kokoro, written, sounds_like):
    assert speech(kokoro.http, written) == speech(kokoro.http, sounds_like)


def test_kokoro_reads_and_speaks_in_the_voice_of_the_language(kokoro):
    def first_segment(text, **fields):
        return kokoro.http.post("/v1/reading", json={"text": text, **fields}).json()["segments"][0]

    american, british = first_segment("Tomato."), first_segment("Tomato.", reference_id="rook")
    assert (american["language"], british["language"]) == ("en", "en-gb")
    assert american["words"][0]["phonemes"] != british["words"][0]["phonemes"]
    words = first_segment("银行")["words"]
    assert [syllable for word in words for syllable in word["pinyin"]] == ["yin2", "hang2"]
    assert speech(kokoro.http, "你好") == speech(kokoro.http, "你好", reference_id="oriole")


def test_everything_released_is_still_there(kokoro):
    """It adds a voice, so it comes after the test that no file changes."""
    released = facts.loads(RELEASED.read_text(encoding="utf-8"))
    breaks = facts.breaks(released, collect(kokoro.server))
    assert not breaks, "\n".join(breaks)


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
    # The intended differences: live text may be an async iterable, and its session is async.
    async_texts = "collections.abc.AsyncIterable[str | sonorant_client._options.Flush] | "
    asynchronous["live"] = asynchronous["live"].replace(async_texts, "")
    asynchronous["live_session"] = asynchronous["live_session"].replace("Async", "")
    assert asynchronous == signatures(Client)
