"""The real model through a real socket, heard by Whisper."""

import re
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import httpx
import jiwer
import numpy as np
import ormsgpack
import pytest

from sonorant.engines.catalogue import find_model
from sonorant.engines.kokoro.voices import built_in_styles
from sonorant.engines.stepping import run_to_end
from sonorant.text.segment import Segment, Word
from sonorant_client import InvalidRequest, ServeReferenceAudio, ServeTTSRequest
from tests.kokoro.measures import analysed, pitch, samples, seconds, words

SENTENCE = "The children built a castle, and the tide quietly took it away."
MANDARIN = "今天天气很好，我们一起去公园散步吧。"


def transcribed(client, audio, language="en"):
    return client.transcribe(audio, language=language).text


def post(url, body):
    headers = {"authorization": "Bearer secret", "content-type": "application/msgpack"}
    with httpx.stream("POST", f"{url}/v1/tts", content=body, headers=headers, timeout=60) as reply:
        assert reply.status_code == 200
        assert "content-length" not in reply.headers
        audio = reply.read()
    assert audio.startswith(b"RIFF\xff\xff\xff\xff")
    assert audio.count(b"RIFF") == 1
    return audio


@pytest.fixture(scope="module")
def reference(client):
    return {"audio": client.tts(SENTENCE, reference_id="heron", seed=0), "text": SENTENCE}


def test_plain_msgpack_gets_english_in_the_references_voice(url, client, reference):
    text = "Heavy snow has closed the mountain road in both directions."
    body = {"text": text, "references": [reference], "streaming": True, "seed": 0}
    audio = post(url, ormsgpack.packb(body))
    assert words(transcribed(client, audio)) == words(text)
    assert pitch(audio) == pytest.approx(pitch(reference["audio"]), rel=0.2)


def test_our_schema_gets_mandarin_in_the_references_voice(url, client, reference):
    references = [ServeReferenceAudio(**reference)]
    request = ServeTTSRequest(text=MANDARIN, references=references, streaming=True, seed=0)
    audio = post(url, ormsgpack.packb(request, option=ormsgpack.OPT_SERIALIZE_PYDANTIC))
    transcript = transcribed(client, audio, "zh-CN")
    assert not set(transcript) & set("氣們園")
    assert jiwer.cer("".join(words(MANDARIN)), "".join(words(transcript))) < 0.2


def test_every_english_voice_is_understood(client):
    voices = [voice for voice, _ in built_in_styles().values() if voice.language.startswith("en")]
    assert len(voices) >= 6
    text = "Be careful, the floor is still wet."
    for voice in voices:
        audio = client.tts(text, reference_id=voice.name, seed=0)
        assert words(transcribed(client, audio)) == words(text), voice.name
        assert (pitch(audio) > 140) == ("woman" in voice.description), voice.name


def test_every_language_has_a_built_in_voice():
    native = {voice.language for voice, _ in built_in_styles().values()}
    assert native >= set(find_model("kokoro").languages)


@pytest.mark.parametrize(
    ("text", "expected"), [("Yes.", "yes"), ("Stop.", "stop"), ("Nine fifteen.", "9 ?15")]
)
def test_short_replies_are_whole(client, text, expected):
    assert re.fullmatch(expected, " ".join(words(transcribed(client, client.tts(text, seed=0)))))


def test_numbers_are_read_as_a_person_would(client):
    audio = client.tts("Gate 42 opens on 2031-03-05; pay $3.50.", seed=0)
    assert re.search(r"42.*March 5.*2031.*3\.50", transcribed(client, audio))


def test_french_is_detected_unless_a_language_is_given(client):
    detected = client.tts("Nous avons 12 chaises.", seed=0)
    assert detected == client.tts("Nous avons douze chaises.", language="fr", seed=0)
    assert detected != client.tts("Nous avons 12 chaises.", language="en", seed=0)


def test_text_without_final_punctuation_ends_in_silence(client):
    audio = samples(client.tts('Chapter one <break time="1s"/>', seed=0))
    assert np.abs(audio[:20_000]).max() > 0.1
    assert np.abs(audio[-40_000:]).max() < 0.003


def test_a_writing_system_that_it_cannot_speak_is_refused(client):
    with pytest.raises(InvalidRequest, match="Cyrillic"):
        client.tts("Привет, мир.")


def test_a_seed_gives_the_same_samples_streamed_whole_and_under_load(client, reference):
    options = {"seed": 7, "references": [ServeReferenceAudio(**reference)]}
    whole = client.tts(SENTENCE, **options)
    with ThreadPoolExecutor() as pool:
        others = [pool.submit(client.tts, "Something else entirely.") for _ in range(2)]
        streamed = b"".join(client.stream(SENTENCE, **options))
    assert streamed[44:] == whole[44:]
    assert others[0].result() != others[1].result()


def test_the_last_word_decays_in_every_format(client):
    lengths = []
    for seed, format in enumerate(["wav", "mp3", "opus", "flac", "aac", "wav"]):
        audio = client.tts("That is all for now.", seed=seed, format=format)
        assert np.abs(samples(audio)[-8000:]).max() < 0.003
        lengths.append(seconds(audio))
    assert max(lengths) - min(lengths) < 0.1
    assert words(transcribed(client, audio))[-1] == "now"


def test_loudness_is_steady(client):
    texts = ["Mind the gap between the train and the platform.", SENTENCE, "Is this seat taken?"]
    audios = [client.tts(text, seed=seed) for seed, text in enumerate([*texts, *texts[:2]])]
    assert np.ptp([analysed(audio).level for audio in audios]) < 2


@pytest.mark.parametrize("speed", [0.5, 1.4, 2.0])
def test_speed_changes_the_length_and_not_the_pitch(client, speed):
    usual, changed = (client.tts(SENTENCE, speed=one, seed=0) for one in (1.0, speed))
    assert seconds(usual) / seconds(changed) == pytest.approx(speed, rel=0.1)
    assert pitch(changed) == pytest.approx(pitch(usual), rel=0.1)


def test_200_words_without_punctuation_are_all_spoken(client):
    text = " ".join((words(SENTENCE + " My grandfather kept bees in the old garden") * 10)[:200])
    speech = client.tts_with_timestamps(text, seed=0)
    assert [word.text for word in speech.words] == text.split()
    assert seconds(speech.audio) - 0.7 < speech.words[-1].end < seconds(speech.audio) + 1e-3
    assert all(0.02 < word.end - word.start < 1 for word in speech.words)


@pytest.mark.parametrize("phonemes", [509, 510, 511])
def test_the_models_limit_loses_nothing(pipeline, phonemes):
    readings = ["mˈɑmə"] * 84 + ["l" * (phonemes - 504)]
    segment = Segment(tuple(Word("x ", "x", 0, reading) for reading in readings), "es")
    chunks, style = pipeline.chunks(segment), built_in_styles()["wren"][1]
    assert sum(len(chunk.phonemes) + 1 for chunk in chunks) - 1 == phonemes
    for chunk in chunks:
        assert len(run_to_end(pipeline.predict(chunk, style)).durations) == len(chunk.phonemes) + 3


def test_a_break_is_a_silence_of_that_length_and_words_keep_their_place(client):
    text = 'Wait <break time="800ms"/> now go.'
    speech = client.tts_with_timestamps(text, seed=0)
    loud = np.flatnonzero(np.abs(samples(speech.audio)) > 0.003) / 44_100
    gap = np.diff(loud).argmax()
    assert loud[gap + 1] - loud[gap] == pytest.approx(0.8, abs=0.12)
    assert speech.words[1].start == pytest.approx(loud[gap + 1], abs=0.12)
    assert all(one.end <= other.start + 1e-6 for one, other in pairwise(speech.words))
