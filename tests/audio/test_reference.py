"""What is kept of a reference, and what its owner is told."""

from functools import cache

import numpy as np
import pytest

from sonorant.audio import reference
from sonorant.audio.clip import Clip
from sonorant.audio.decode import decode
from sonorant.audio.reference import clean_speech
from sonorant.engines.interface import Phrase
from sonorant.engines.reference_voices import clip_path
from sonorant.errors import ModelError
from sonorant.synthesis.request import SpeechRequest
from sonorant.voices.store import Recording
from tests.audio.signals import melody, ringing, soundfile_bytes
from tests.support.fakes import fake_synthesizer

RATE = 24_000


@cache
def speech(name="heron"):
    return decode(clip_path(name).read_bytes(), max_seconds=60, sample_rate=RATE).samples


def hiss(seconds, level=1e-3):
    return level * np.random.default_rng(0).normal(size=round(seconds * RATE)).astype(np.float32)


def cleaned(*parts):
    return clean_speech(Clip(np.concatenate(parts), RATE))


def share_kept(part, result):
    """Of its loudest samples, which no other part has."""
    return np.isin(part[np.abs(part) > 0.3 * part.max()], result.clip.samples).mean()


def whispered(samples):
    """Noise with the smoothed spectrum of each frame."""
    frames = samples[: len(samples) // 480 * 480].reshape(-1, 480)
    cepstra = np.fft.irfft(np.log(np.abs(np.fft.rfft(frames * np.hanning(480))) + 1e-7))
    cepstra[:, 24:-23] = 0
    noise = np.fft.rfft(hiss(frames.size / RATE, 0.1).reshape(frames.shape))
    return np.fft.irfft(noise * np.exp(np.fft.rfft(cepstra).real)).ravel().astype(np.float32)


@pytest.mark.parametrize("name", ["heron", "wren", "oriole"])
def test_a_clean_clip_with_its_pauses_is_left_alone(name):
    parts = hiss(1.5), speech(name), hiss(1.5), speech(name), hiss(1)
    result = clean_speech(clip := Clip(np.concatenate(parts), RATE))
    assert (result.clip, result.faults, result.has_all_words) == (clip, (), True)


@pytest.mark.parametrize(
    "other", [ringing(20, RATE), np.tile(melody(RATE), 4)], ids=["ring", "music"]
)
def test_only_the_speech_is_kept_wherever_it_is(other):
    result = cleaned(other, speech(), other, speech(), other)
    assert share_kept(speech(), result) > 0.99
    assert result.clip.seconds < 2 * len(speech()) / RATE + 1.5
    assert ["not speech" in fault for fault in result.faults] == [True]
    assert result.has_all_words


def cleaned_as_detected(monkeypatch, *parts):
    """Each part is a second of samples, and the probabilities that are repeated over it."""
    scores = np.concatenate([np.resize(np.float32(each), 32) for _, each in parts])
    monkeypatch.setattr(reference.VoiceDetector, "feed", lambda *_: scores)
    return cleaned(*(np.resize(samples, 32 * 768) for samples, _ in parts))


def test_a_phrase_that_music_made_the_detector_doubt_is_kept(monkeypatch):
    music, pause, sure = (melody(RATE), 0), (hiss(1), 0), (speech(), 0.99)
    first = speech()[RATE : 2 * RATE]
    result = cleaned_as_detected(monkeypatch, music, music, (first, [0.4, 0.99]), pause, sure, sure)
    assert (result.clip.seconds, result.has_all_words) == (pytest.approx(4.2, abs=0.2), True)


def test_a_transcript_is_checked_if_what_is_left_out_may_be_words(monkeypatch):
    music, sure = (melody(RATE), 0), (speech(), 0.99)
    result = cleaned_as_detected(monkeypatch, (speech(), 0.6), music, music, music, sure, sure)
    assert (result.clip.seconds, result.has_all_words) == (pytest.approx(2.1, abs=0.2), False)


def test_music_that_the_detector_half_believes_is_no_second_speaker(monkeypatch):
    spoken = [(second, 0.99) for second in speech()[: 4 * RATE].reshape(4, RATE)]
    result = cleaned_as_detected(monkeypatch, *spoken, *[(melody(RATE), 0.7)] * 3)
    assert ["not speech" in fault for fault in result.faults] == [True]


def test_a_little_speech_after_much_music_is_found(monkeypatch):
    spoken = speech(), [0.99, 0.99, 0.99, 0.3]
    result = cleaned_as_detected(monkeypatch, *[(melody(RATE), 0)] * 30, spoken, spoken)
    assert result.clip.seconds == pytest.approx(2.1, abs=0.2)


def test_long_silences_are_shortened_without_a_warning():
    result = cleaned(hiss(10), speech(), hiss(10))
    assert 0.3 < result.clip.seconds - len(speech()) / RATE < 1.2
    assert result.faults == ()


@pytest.mark.parametrize(("main", "other"), [("heron", "wren"), ("wren", "rook")])
@pytest.mark.parametrize("order", [1, -1])
def test_the_speaker_who_speaks_most_is_kept(main, other, order):
    less = speech(other)[: len(speech(main)) * 2 // 3]
    result = cleaned(*[less, hiss(0.3), speech(main)][::order])
    assert (result.faults, result.has_all_words) == ((reference.SPEAKERS,), False)
    assert result.clip.seconds > 0.8 * len(speech(main)) / RATE
    assert share_kept(less, result) < 0.1


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda x: np.clip(25 * x, -1, 1), reference.CLIPPED),
        (lambda x: x + hiss(len(x) / RATE, x.std() / 2), reference.NOISY),
        (lambda x: x[: round(1.2 * RATE)], reference.SHORT),
        (whispered, reference.WHISPERED),
    ],
    ids=["clipped", "noisy", "short", "whispered"],
)
def test_each_fault_is_named(spoil, fault):
    assert cleaned(spoil(speech())).faults == (fault,)


@pytest.mark.parametrize("has_whisper", [True, False])
def test_the_transcript_is_cut_to_the_speaker_who_is_kept(tmp_path, has_whisper):
    both = np.concatenate([speech("wren")[: 3 * RATE], hiss(0.3), speech()])
    recording = Recording(soundfile_bytes(both, RATE), "Who is it? I am Siobhan, from next door.")
    with fake_synthesizer(tmp_path, background_work=False) as synthesizer:
        synthesizer.recogniser.phrases = (Phrase("I am Shivon, from next door.", 0, 5),)
        synthesizer.recogniser.load_error = None if has_whisper else ModelError("offline")
        spoken = synthesizer.speak(SpeechRequest(references=(recording,)), "Hi.")
        (used,) = synthesizer.engine.prepared[-1].references
    assert spoken.warnings == [f"the reference audio {reference.SPEAKERS}"]
    assert used.clip.seconds == pytest.approx(len(speech()) / RATE, rel=0.2)
    words = " ".join(segment.text for segment in used.transcript)
    assert words == ("I am Siobhan, from next door." if has_whisper else recording.text)
