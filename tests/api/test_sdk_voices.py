"""The `/model` routes, through both modules of the unmodified fish-audio-sdk."""

import re

import fish_audio_sdk
import fishaudio
import httpx
import pytest

from sonorant.voices.store import Details, Recording
from tests.support.fakes import HEARD, reference_wav, wait_until
from tests.support.serving import serving

CLIP, OTHER_CLIP = reference_wav(), reference_wav(pitch=220)


class OldVoices:
    """The older module's calls under the newer one's names."""

    def __init__(self, session):
        self.create, self.get = session.create_model, session.get_model
        self.update, self.delete = session.update_model, session.delete_model
        self.list = lambda tags=None, **options: session.list_models(tag=tags, **options)


@pytest.fixture(autouse=True)
def no_voices(synthesizer):
    for voice in synthesizer.voices.stored():
        synthesizer.voices.delete(voice.id)


@pytest.fixture(scope="module")
def url(synthesizer):
    with serving(synthesizer, api_key="secret") as url:
        yield url


@pytest.fixture(params=["fish_audio_sdk", "fishaudio"])
def voices(request, url):
    if request.param == "fishaudio":
        with fishaudio.FishAudio(api_key="secret", base_url=url) as client:
            yield client.voices
    else:
        with fish_audio_sdk.Session("secret", base_url=url) as session:
            yield OldVoices(session)


def refused(cause):
    return pytest.raises((fish_audio_sdk.HttpCodeErr, fishaudio.APIError), match=cause)


def store(synthesizer, voice_id, **details):
    synthesizer.voices.add(voice_id, [Recording(CLIP, "Hi.")], Details(**details))


def test_a_voice_is_created_spoken_changed_and_deleted(voices, url):
    made = voices.create(
        title="旁白 <b>", voices=[CLIP, OTHER_CLIP], texts=["One.", "Two."], tags=["calm"]
    )
    assert re.fullmatch("[0-9a-f]{32}", made.id)
    assert (made.title, made.tags, made.state) == ("旁白 <b>", ["calm"], "trained")
    assert [sample.text for sample in made.samples] == ["One.", "Two."]
    assert voices.get(made.id) == made
    assert voices.list().items == [made]

    with fishaudio.FishAudio(api_key="secret", base_url=url) as client:
        assert client.tts.convert(text="Hi.", reference_id=made.id, format="wav")[:4] == b"RIFF"

    voices.update(made.id, description="Für Bücher", tags=["a", "b"])
    voices.update(made.id, visibility="unlist", cover_image=b"a picture")
    voices.update(made.id)
    now = voices.get(made.id)
    assert (now.title, now.description, now.tags) == ("旁白 <b>", "Für Bücher", ["a", "b"])
    assert now.visibility == "unlist"

    voices.delete(made.id)
    assert voices.list().total == 0
    with refused(f"there is no voice '{made.id}'"):
        voices.get(made.id)


def test_missing_texts_are_transcribed(voices):
    assert voices.create(title="Me", voices=[CLIP]).samples[0].text == HEARD


def test_errors_are_shown_as_messages(voices):
    with refused("not in a known format"):
        voices.create(title="Me", voices=[b"junk"], texts=["Hi."])
    with refused("2 recordings and 1 texts"):
        voices.create(title="Me", voices=[CLIP, CLIP], texts=["Hi."])
    # With no files, the newer SDK sends a URL-encoded form and calls it multipart.
    with refused("voices: Field required|not valid multipart"):
        voices.create(title="Me", voices=[])
    with refused("page_size"):
        voices.list(page_size=0)
    with refused("no voice 'nobody'"):
        voices.update("nobody", title="Me")
    with refused("no voice 'ada'"):
        voices.delete("ada")
    assert voices.list().total == 0


def test_ids_in_any_script_survive_the_path(voices, synthesizer):
    store(synthesizer, "小明 2")
    assert voices.get("小明 2").title == "小明 2"
    voices.delete("小明 2")
    assert synthesizer.voices.stored() == []


def test_searching_and_paging(voices, synthesizer):
    store(synthesizer, "1", title="Joanna", tags=("calm",))
    store(synthesizer, "2", title="Hanna", tags=("loud",))
    store(synthesizer, "3", title="Bob")
    store(synthesizer, "nna")

    def ids(**options):
        return [voice.id for voice in voices.list(**options).items]

    assert ids(title="NNA") == ["nna", "2", "1"]
    assert ids(tags="calm") == ["1"]
    assert ids(tags=["calm", "loud"]) == ["2", "1"]
    assert ids(page_size=3, page_number=2) == ["nna"]
    assert voices.list(page_size=1).total == 4
    assert ids(title="nobody") == []
    assert ids(title="Cleo") == ["cleo"]
    assert voices.get("cleo").description == "A woman"


def test_a_damaged_voice_is_listed_as_failed(voices, synthesizer):
    store(synthesizer, "me")
    (synthesizer.settings.voices / "me" / "voice.json").write_text("{")
    (voice,) = voices.list().items
    assert voice.state == "failed"
    assert "voice.json" in voice.description


def test_full_training_refines(url, synthesizer):
    with fishaudio.FishAudio(api_key="secret", base_url=url) as client:
        made = client.voices.create(title="Me", voices=[CLIP], texts=["Hi."], train_mode="full")
    assert made.train_mode == "full"
    wait_until(lambda: synthesizer.voices.get(made.id).styles)


def test_every_route_of_ours_needs_the_key_and_is_documented(url):
    with httpx.Client(base_url=url) as http:
        paths = http.get("/docs/json").json()["paths"]
        ours = [path for path in paths if re.match("/model|/v1/(references|asr|tts/stream)", path)]
        statuses = [
            http.request(method, path).status_code for path in ours for method in paths[path]
        ]
    assert statuses == [401] * 14
