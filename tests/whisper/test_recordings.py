"""Recordings as people have them, heard by the real model."""

from itertools import chain
from unittest.mock import patch

import numpy as np
import pytest

from sonorant.audio.decode import BareAudio, scan
from sonorant.audio.encode import open_encoder
from sonorant.audio.pauses import deepest_pause
from sonorant.engines.reference_voices import read_reference, transcript_of
from sonorant.engines.transcripts import merged
from sonorant.engines.whisper.languages import LanguageTracker
from tests.audio.signals import melody, ringing, soundfile_bytes, video_bytes
from tests.whisper.espeak_speech import RATE, speak
from tests.whisper.hearing import transcribe, words

RAIN, WEATHER = "After the rain had stopped", "The weather is very nice today."
PAUSE = np.zeros(RATE // 2, np.float32)


def reading(voice):
    """Each says, in its own language, that the rain stopped and birds sang in the garden."""
    return read_reference(voice).clip.resampled(RATE).samples


def opening(voice, rate=16_000):
    """An English reading, up to the pause after `RAIN`."""
    clip = read_reference(voice).clip.resampled(rate)
    return clip.samples[: round(deepest_pause(clip, 1.2, 2.2) * rate)]


def heard_in(model, data, **options):
    file = scan(data, max_seconds=60, **options)
    parts = [part.decode(16_000).samples for part in file.apart()]
    return merged([transcribe(model, samples, rate=16_000) for samples in parts], file.start)


@pytest.mark.parametrize(
    ("before", "voice", "language", "first_word"),
    [
        (ringing(10, RATE), "pipit", "fr", "quand"),
        (ringing(40, RATE), "avocet", "es", "cuando"),
        (np.resize(melody(RATE), 31 * RATE), "pipit", "fr", "quand"),
    ],
    ids=["ringing", "long ringing", "music"],
)
def test_the_language_and_the_times_come_from_the_speech(base, before, voice, language, first_word):
    transcript = transcribe(base, np.append(before, reading(voice)))
    assert (transcript.language, words(transcript.text)[0]) == (language, first_word)
    assert transcript.phrases[0].start == pytest.approx(len(before) / RATE, abs=0.5)


def barks():
    time = np.arange(RATE // 4) / RATE
    phase = 2 * np.pi * np.cumsum(520 - 900 * time) / RATE
    bark = sum(np.sin(k * phase) / k for k in range(1, 8)) * np.sin(4 * np.pi * time) ** 2
    return np.tile(np.append(0.3 * bark, PAUSE), 8)


@pytest.mark.parametrize(
    "samples",
    [ringing(40, RATE), np.tile(melody(RATE), 3), barks()],
    ids=["ringing", "music", "barks"],
)
def test_what_is_not_speech_gives_no_words(base, samples):
    assert transcribe(base, samples).text == ""


def test_a_whisper_is_speech(base):
    assert "very nice today" in transcribe(base, speak(WEATHER, "en+whisper")).text


def test_each_language_is_written_as_spoken_unless_one_is_given(base):
    samples = np.concatenate([reading("wren"), PAUSE, reading("pipit")])
    heard, english = words(transcribe(base, samples).text), words(transcript_of("wren"))
    assert heard[: len(english) + 1] == [*english, "quand"]
    assert heard.count("jardin") == 1
    assert "quand" not in words(transcribe(base, samples, "en").text)


def test_the_language_may_change_after_the_first_window(base):
    voices = ["wren", "heron", "rook", "finch", "oriole"]
    samples = np.concatenate([np.append(reading(voice), PAUSE) for voice in voices])
    transcript = transcribe(base, samples)
    assert (transcript.language, words(transcript.text)[:3]) == ("en", ["after", "the", "rain"])
    assert "我们" in transcript.text


def test_digits_said_one_by_one_are_written_once(base):
    names = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
    digits = "417390286514"
    samples = np.concatenate([np.append(speak(f"{names[int(d)]}."), PAUSE) for d in digits])
    heard = words(transcribe(base, samples).text)
    assert "".join(str(names.index(word)) if word in names else word for word in heard) == digits


def test_a_repeated_sentence_leaves_no_stray_word(base):
    sentence = "Please open the window in the morning."
    heard = words(transcribe(base, np.tile(np.append(speak(sentence), PAUSE), 6)).text)
    assert heard == words(sentence) * 6


def test_two_people_on_their_own_channels_are_heard_apart(base):
    left, right = np.zeros((2, 9 * RATE), np.float32)
    first, second = reading("rook"), speak(WEATHER)
    right[: len(first)], left[RATE : RATE + len(second)] = first, second
    transcript = heard_in(base, soundfile_bytes(np.stack([left, right], axis=1), RATE))
    texts = [words(phrase.text) for phrase in transcript.phrases]
    assert texts.pop(1) == words(WEATHER)
    assert list(chain(*texts)) == words(transcript_of("rook"))


@pytest.mark.parametrize("muxer", ["matroska", "mp4"])
def test_cues_have_the_times_of_the_default_track(base, muxer):
    silent, speech = [(0, 0 * opening("wren"))], [(5, opening("wren")), (20, opening("rook"))]
    phrases = heard_in(base, video_bytes(muxer, "aac", silent, speech, default=1)).phrases
    assert [words(phrase.text) for phrase in phrases] == [words(RAIN)] * 2
    assert [phrase.start for phrase in phrases] == pytest.approx([5, 20], abs=0.3)


@pytest.mark.parametrize("muxer", ["mpeg", "mpegts", "avi"])
def test_older_video_files_are_heard(base, muxer):
    transcript = heard_in(base, video_bytes(muxer, "mp2", [(0, opening("wren"))]))
    assert words(transcript.text) == words(RAIN)


@pytest.mark.parametrize("bare", [BareAudio("pcm", 24_000), BareAudio("mulaw", 8_000)])
def test_bare_samples_are_heard(base, bare):
    encoder = open_encoder(*bare, None)
    data = encoder.push(opening("wren", bare.sample_rate)) + encoder.finish()
    assert words(heard_in(base, data, bare=bare).text) == words(RAIN)


def test_a_brief_reply_keeps_the_language_of_the_call(base):
    gap, reply = np.zeros(4 * RATE, np.float32), speak("No.")
    assert transcribe(base, reply).language != "es"
    heard = []
    with patch.object(LanguageTracker, "count", lambda _, language, __: heard.append(language)):
        transcribe(base, np.concatenate([reading("avocet"), gap, reply]))
    assert heard == ["es", "es"]
