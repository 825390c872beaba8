"""Mixes wherever a voice is named, and `[voice:NAME]` in a text, through a socket."""

import pytest

import sonorant_client as sc
from tests.support.fakes import SECONDS_PER_WORD, reference_wav

PCM = {"format": "pcm", "sample_rate": 24_000, "seed": 1}
DIALOGUE = "Hello there. [voice:ben]Good morning. [voice:cleo(2)+ben]And you?"


@pytest.fixture(scope="module")
def client(url):
    with sc.Client(url) as client:
        yield client


def say(client, voice, text="Hi."):
    return client.tts(text, reference_id=voice, **PCM)


def test_a_mix_depends_on_its_shares_and_not_on_how_they_are_written(client):
    even = {say(client, name) for name in ("ada+ben", "ada,ben", "ada(3) + ben(3.0)")}
    assert len(even) == 1
    assert len(even | {say(client, name) for name in ("ada", "ben", "ada(2)+ben")}) == 4
    assert say(client, "ada(0)+ben") == say(client, "ben")


def test_a_stored_voice_can_be_mixed_and_wins_over_a_mix_of_its_name(client):
    mixed = say(client, "ada+cleo")
    client.add_voice("ada+cleo", reference_wav(), "Hello.")
    client.add_voice("me", reference_wav(200), "Hello.")
    assert say(client, "ada+cleo") != mixed
    assert say(client, "me+ben") not in (say(client, "me"), say(client, "ben"))
    client.delete_voice("ada+cleo")
    client.delete_voice("me")


@pytest.mark.parametrize(
    ("name", "error", "cause"),
    [
        ("clea", sc.NotFound, r"no voice 'clea' \(did you mean 'cleo'\?\)"),
        ("ada+benn(2)", sc.NotFound, r"no voice 'benn' to mix .* 'ben'"),
        ("ada+", sc.NotFound, r"no voice 'ada\+'"),
        ("ada(-1)+ben", sc.InvalidRequest, "must not be negative"),
        ("ada(0)+ben(0)", sc.InvalidRequest, "all zero"),
        ("+".join(["ada"] * 17), sc.InvalidRequest, "at most 16"),
    ],
)
def test_a_wrong_name_is_explained(client, name, error, cause):
    with pytest.raises(error, match=cause):
        say(client, name)


def test_a_dialogue_is_its_turns_joined_whole_and_live(client):
    turns = [(None, "Hello there."), ("ben", "Good morning."), ("cleo(2)+ben", "And you?")]
    whole = client.tts(DIALOGUE, **PCM)
    assert whole == b"".join(say(client, voice, text) for voice, text in turns)
    assert b"".join(client.live(iter(DIALOGUE), **PCM)) == whole


def test_the_words_of_a_dialogue_are_timed_in_one_timeline(client):
    text = "One two. [voice:ben][rate:4]Three four. [rate:1]Five."
    words = client.tts_with_timestamps(text, **PCM).words
    assert [text[word.offset :].startswith(word.text) for word in words] == [True] * 5
    ends = [word.end / SECONDS_PER_WORD for word in words]
    assert ends == pytest.approx([1, 2, 2.25, 2.5, 3.5], abs=0.02)


def test_an_unknown_voice_late_in_a_text_is_refused_before_any_audio(client, synthesizer):
    synthesizer.engine.utterances.clear()
    with pytest.raises(sc.NotFound, match="nobody"):
        next(client.stream("Go on. " * 50 + "[voice:nobody]Hi."))
    assert synthesizer.engine.utterances == []


def test_a_text_with_too_many_voices_is_refused_before_any_is_prepared(client, synthesizer):
    prepared = len(synthesizer.engine.prepared)
    with pytest.raises(sc.InvalidRequest, match="at most 64 voices"):
        client.tts("".join(f"[voice:ada({n})+ben]Hi. " for n in range(1, 66)))
    assert len(synthesizer.engine.prepared) == prepared
    assert client.tts("[voice:ada]Hi. [voice:ben]Ho. " * 65)


def test_a_reading_shows_who_speaks(client):
    voices = [segment.voice for segment in client.reading(DIALOGUE).segments]
    assert voices == [None, "ben", "cleo(2)+ben"]
